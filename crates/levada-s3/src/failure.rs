//! Why a request failed, in words that hold no secret, and whether it may yet succeed.

use object_store::RetryError;
use object_store::client::{HttpError, HttpErrorKind};
use std::error::Error;

#[derive(Debug)]
pub struct Failure {
    /// `None` if the service gave no answer.
    pub status: Option<u16>,
    /// S3's name for it, such as `NoSuchKey`. The answer to a `HEAD` has none.
    pub code: String,
    pub is_passing: bool,
    pub cause: String,
}

impl Failure {
    pub fn unanswered(cause: String, is_passing: bool) -> Self {
        Self { status: None, code: String::new(), is_passing, cause }
    }

    /// Only two fields of the body are shown: the rest may repeat the request, with its token.
    fn answered(status: u16, body: &str) -> Self {
        let (code, message) = (field(body, "Code"), field(body, "Message"));
        let is_passing = matches!(status, 408 | 429 | 500 | 502..=599)
            || matches!(
                code,
                "InternalError"
                    | "SlowDown"
                    | "ServiceUnavailable"
                    | "RequestTimeout"
                    | "IncompleteBody"
                    | "OperationAborted"
                    | "ConditionalRequestConflict"
            );
        let hint = match (status, code) {
            (_, "NoSuchBucket") => "\ncheck the bucket's name and the endpoint",
            (_, "AuthorizationHeaderMalformed") => REGION_HINT,
            (401 | 403, _) => "\ncheck the credentials, and that they allow this",
            _ => "",
        };
        let cause = match code {
            "" => format!("the answer was HTTP status {status}{hint}"),
            _ => format!("{code} (HTTP status {status}): {message}{hint}"),
        };
        Self { status: Some(status), code: code.into(), is_passing, cause }
    }

    pub fn is_absence(&self) -> bool {
        self.status == Some(404) && self.code != "NoSuchBucket"
    }

    /// The object is not as the request's condition said.
    pub fn is_mismatch(&self) -> bool {
        matches!(self.status, Some(304 | 412 | 416))
    }
}

const REGION_HINT: &str = "\nset the bucket's `region` under [s3] in levada.toml, or AWS_REGION";

fn field<'b>(body: &'b str, name: &str) -> &'b str {
    let rest = body.split_once(&format!("<{name}>")).unwrap_or_default().1;
    rest.split_once('<').unwrap_or_default().0
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        let chain = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let request = chain().find_map(|error| error.downcast_ref::<RetryError>());
        if let Some((status, body)) = request.and_then(|it| Some((it.status()?, it.body()))) {
            return Self::answered(status.as_u16(), body.unwrap_or_default());
        }
        let root = chain().last().map(ToString::to_string).unwrap_or_default();
        match (chain().find_map(|error| error.downcast_ref::<HttpError>()), &error) {
            (Some(http), _) => Self::unanswered(root, http.kind() != HttpErrorKind::InvalidRequest),
            (_, object_store::Error::InvalidPath { source }) => {
                let cause = format!(
                    "a key has `//`, a control character, or `.` or `..` between slashes: {}\n\
                     rename that object, or use a prefix that leaves it out",
                    source.to_string().replace(char::is_control, "\u{FFFD}")
                );
                Self::unanswered(cause, false)
            }
            _ if request.is_some() => Self::unanswered(root + REGION_HINT, false),
            _ => Self::unanswered(root, false),
        }
    }
}
