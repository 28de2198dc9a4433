fn main() -> std::process::ExitCode {
    realm_client::main()
}
