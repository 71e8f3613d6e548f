fn main() -> std::process::ExitCode {
    accscope::cli::main()
}
