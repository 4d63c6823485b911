"""How a store tells the folder that owns it from a copy, which has the same files."""

from xxhash import xxh3_64_hexdigest

from endcap.release.repository import ReleaseRepository


def folder_id(repository: ReleaseRepository, lineage: str) -> str:
    """The same on every host and under every mount path, and after a rename; but another for a copy.

    A folder is known by inode numbers, which a copy doesn't keep, and a bucket by its URL. The lineage tells apart
    unrelated folders on fresh volumes, whose inode numbers are often the same.
    """
    folder = repository.store_folder
    if folder is None:
        location = str(repository)
    else:
        location = str([path.stat().st_ino for path in (folder, folder / "releases")])
    return xxh3_64_hexdigest(f"{lineage} {location}".encode())
