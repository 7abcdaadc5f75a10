//! Why an activation has no outputs.

use levada_model::record::Failure;

pub enum Stop {
    /// The step's own fault. A filter's process is of no further use.
    Failed(Box<Failure>),
    Cancelled,
    /// Not the step's fault: it ends the run.
    Fatal(anyhow::Error),
}

impl Stop {
    pub fn invalid(message: String) -> Self {
        Stop::Failed(Failure::invalid(message))
    }

    pub fn breach(what: impl std::fmt::Display) -> Self {
        Self::invalid(format!("the filter broke the protocol: {what}"))
    }

    pub fn into_error(self) -> anyhow::Error {
        match self {
            Stop::Failed(failure) => anyhow::anyhow!(failure.message),
            Stop::Cancelled => anyhow::anyhow!("cancelled"),
            Stop::Fatal(error) => error,
        }
    }
}

impl From<Box<Failure>> for Stop {
    fn from(failure: Box<Failure>) -> Self {
        Stop::Failed(failure)
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Stop::Fatal(error)
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Stop::Fatal(error.into())
    }
}
