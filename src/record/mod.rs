//! Runs a program under the shim and turns its records into events.
