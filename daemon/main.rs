fn main() -> std::process::ExitCode {
    realm_daemon::main()
}
