mod sqlite;
fn main() {}
