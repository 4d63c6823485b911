"""`endcap batch`: every user's list in one file. Only Parquet needs the train extra."""
