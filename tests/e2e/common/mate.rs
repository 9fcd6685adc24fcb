//! A scripted mate, and local second mates.

use std::path::PathBuf;

use super::{TestEnvironment, read_file, write_file};

/// A worker whose behaviour depends on the id of its task.
pub const MATE_TASK_WORKER: &str = r"case $QD_TASK in
    unsure) exec qd report needs-decision 'Which colour?' ;;
    scout) exec qd report done 'It is DNS' ;;
    slow) await never ;;
esac
echo hi > $QD_TASK.txt";

/// Creates an environment whose mate writes each prompt to the marker `prompt-N`, runs `script`, and replies `Aye N`.
pub fn create_env_with_scripted_mate(settings: &str, script: &str) -> TestEnvironment {
    let env = TestEnvironment::new("", MATE_TASK_WORKER);
    let sandbox_exception = env.sandbox_exception();
    env.configure(&format!("[mate]\nharness = 'mate'\n{sandbox_exception}\n{settings}\n[harnesses.mate]\ncommand = ['mate']\nprovider = 'claude'"), "");
    let count = r#"mark turns; n=$(wc -l < "$MARKS/turns" | tr -d ' '); cat > "$MARKS/prompt-$n""#;
    env.write_script("bin/mate", &format!("{count}\n{script}\necho Aye $n"));
    env
}

impl TestEnvironment {
    /// Adds the second mate `name`, whose home is the sibling directory `other` and has the same settings.
    pub fn add_second_mate(&self, name: &str) -> PathBuf {
        let other_home = self.root.join("other");
        write_file(&other_home.join("config/config.toml"), &read_file(&self.home.join("config/config.toml")));
        self.append_config(&format!("[second-mates.{name}]\nhome = '{}'", other_home.display()));
        other_home
    }
}
