# Exports NAME as a jump to the shim's TARGET. build.rs repeats this for each symbol of a front library.
.globl NAME
.type NAME,@function
NAME: jmp *TARGET@GOTPCREL(%rip)
