//! How much a workflow may hold.

pub const FILE_BYTES: usize = 4 << 20;
/// Of lists and mappings, with aliases expanded.
pub const NESTING: usize = 64;
/// Values in one file, with aliases expanded. Long text counts as several.
pub const EXPANDED_VALUES: usize = 1_000_000;
/// Of a `count` input, whose values are all in the plan.
pub const COUNT: u32 = 100_000;
pub const NAME_BYTES: usize = 100;
/// Workflows within workflows.
pub const INNER_DEPTH: usize = 8;
/// With those of inner workflows, counted at each call.
pub const STEPS: usize = 10_000;
/// Values in all files, with an inner workflow's counted at each call.
pub const TOTAL_VALUES: usize = 4 * EXPANDED_VALUES;
/// Each step holds its own copy of the params and of the default settings.
pub const COPIED_VALUES: usize = 4 * EXPANDED_VALUES;
