//! Bytes by digest: the memory tier, packs and large files.
