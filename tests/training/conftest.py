from tests.models.fixtures import golden_files, small

__all__ = ["golden_files", "small"]
