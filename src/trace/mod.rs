//! The `.acct` trace file.
