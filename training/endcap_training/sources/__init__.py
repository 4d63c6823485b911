"""How each source is fitted. No module here imports torch until it fits, so that `endcap check` can ask them too."""
