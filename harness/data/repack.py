from harness.model.repack import COPY_KERNEL, renamed, through_copies, with_packed_copies

__all__ = ["COPY_KERNEL", "renamed", "through_copies", "with_packed_copies"]
