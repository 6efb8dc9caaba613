"""Which kinds of file are read, and what the others are called."""


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


HEIF_SUFFIXES = _suffixes("heic heif hif")
IMAGE_SUFFIXES = _suffixes("avif bmp gif jfif jpe jpeg jpg pgm png ppm tif tiff webp") | HEIF_SUFFIXES
DEPTH_SUFFIXES = IMAGE_SUFFIXES | {".npy"}
RAW_SUFFIXES = _suffixes("arw cr2 cr3 dng nef nrw orf pef raf rw2 srw")
# Listed with the pictures, so that none is left out in silence.
OTHER_PICTURE_SUFFIXES = _suffixes("exr jp2 jxl mpo pfm psd tga") | RAW_SUFFIXES
VIDEO_SUFFIXES = _suffixes("3gp avi m4v mkv mov mp4 mpeg mpg mts webm wmv")

RAW = "a camera's raw file"
_VIDEO_BRANDS = (b"ftypqt", b"ftypiso", b"ftypmp4", b"ftypM4V", b"ftyp3gp")


def unread_kind(suffix: str, header: bytes) -> str | None:
    """What a file is that no decoder knows. None if it claims to be a picture, or claims nothing."""
    if suffix in VIDEO_SUFFIXES or header[4:].startswith(_VIDEO_BRANDS):
        return "a video"
    return f"a {suffix} file" if suffix and suffix not in DEPTH_SUFFIXES else None
