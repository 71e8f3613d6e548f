//! Names and lines, from debug information and the text of directives.
