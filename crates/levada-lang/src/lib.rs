//! Compiles a workflow file to a plan, with diagnostics.
