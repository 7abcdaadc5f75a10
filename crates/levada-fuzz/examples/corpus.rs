//! Writes each target's seeds to `corpus/<target>/` in the current directory, for libFuzzer.

fn main() -> std::io::Result<()> {
    for target in levada_fuzz::TARGETS {
        let folder = std::path::Path::new("corpus").join(target.name);
        std::fs::create_dir_all(&folder)?;
        for (number, seed) in (target.seeds)().iter().enumerate() {
            std::fs::write(folder.join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}
