"""Import the packages that only some formats need."""

from types import ModuleType

from lrp._base.errors import Error


def import_nibabel() -> ModuleType:
    """Import nibabel, or say how to install it."""
    try:
        import nibabel
    except ImportError as error:
        raise Error("NIfTI files need nibabel. Install lrp with its extra `nifti`, or: pip install nibabel") from error
    return nibabel
