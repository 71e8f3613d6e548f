//! Runtime logs, read as events.
