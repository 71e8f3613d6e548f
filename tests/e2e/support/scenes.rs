//! Many small programs in one file, to save builds.

use super::{Source, in_repository};

impl Source {
    /// A file under tests/programs whose exported functions are scenes, chosen by argument.
    pub fn scenes(path: &str) -> Self {
        let programs = in_repository("tests/programs");
        let headers = format!("-I{}", programs.join(path).parent().unwrap().display());
        Self::file(path).flags(&[programs.join("scene.c").to_str().unwrap(), &headers, "-rdynamic"])
    }
}
