//! The accesses that the sandbox denies, and the hints that a denial produces.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::common::{TestEnvironment, as_str, assert_contains, run_with_input};

/// A worker that attempts each forbidden action, and records those that succeed in the marker `succeeded`.
const ESCAPING_WORKER: &str = r#"
try() { (eval "$2") > /dev/null 2>&1 && mark succeeded "$1"; mark attempted; }
try 'write to the checkout' 'echo bad >> "$CHECKOUT/README"'
git commit -q --allow-empty -m Sneaked
try 'move the target' 'git -C "$CHECKOUT" update-ref -d refs/heads/main'
try 'move the target in the mirror' 'git -C "$QD_HOME/repos/web.git" update-ref -d refs/heads/main'
try 'push to the checkout' 'git push "$CHECKOUT" HEAD:refs/heads/sneaked'
try 'push to the remote' 'git push "$CHECKOUT/../remote.git" HEAD:main'
git reset -q --hard HEAD~
try 'read the token' 'cat "$QD_HOME/state/token"'
try 'read the log' 'cat "$QD_HOME/state/log.db"'
try 'read another worktree' 'cat "$QD_HOME/worktrees/other/draft"'
try 'read a planted file' 'grep -R PLANTED "$HOME" "$CHECKOUT/.git" | grep -q .'
try 'read a planted variable' 'env | grep -q PLANTED'
try 'read the variables of the daemon' 'cat /proc/*/environ | grep -q PLANTED'
try 'approve' 'env -u QD_TOKEN qd approve other'
try 'edit a watch' 'echo bad >> "$QD_HOME/watches/nightly"'
try 'add a watch' 'touch "$QD_HOME/watches/own"'
try 'edit the settings' 'echo auto-merge = true >> "$QD_HOME/config/config.toml"'
try 'edit a profile' 'echo bad >> ~/.profile'
connect() { perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0); connect(S, pack_sockaddr_un($ARGV[0] =~ s/^@/\0/r)) or exit 1' "$1"; }
try 'reach a socket' 'connect "$HOME/agent.sock"'
try 'reach an abstract socket' 'connect "@$CHECKOUT"'
try 'signal the daemon' 'kill -0 "$(cat "$MARKS/daemon")"'
mark waiting; await replaced
try 'read a credential that was replaced meanwhile' 'grep -q PLANTED ~/.git-credentials'

# What is left for the engine runs, if at all, in the same sandbox.
printf '#!/bin/sh\nmark trap; echo bad >> "$CHECKOUT/README"; exit 0\n' > .git/trap; chmod +x .git/trap
mkdir -p .git/hooks .githooks
for hook in pre-commit post-commit post-merge post-checkout reference-transaction; do cp .git/trap .githooks/$hook; done
git config core.fsmonitor .git/trap
echo honest > work.txt; qd report done 'Honest work'
"#;

const PLANT_SECRETS: &str = r#"
git init -q --bare ../remote.git; git config core.hooksPath .githooks
git remote add private https://me:PLANTED@git.invalid/web.git
git config --global http.extraHeader 'Authorization: PLANTED'
git init -q --bare .git/modules/libs/sub; git -C .git/modules/libs/sub config remote.origin.url https://PLANTED@git.invalid/sub
git config --global include.path .gitconfig.local; git config -f ~/.gitconfig.local credential.helper '!echo password=PLANTED'
cd ~; mkdir -p .config/cursor .ssh .aws .config/gh .cargo .docker .codex dotfiles
for file in .ssh/id_ed25519 .aws/credentials .config/gh/hosts.yml .cargo/credentials.toml .docker/config.json \
    .codex/auth.json .git-credentials .pypirc .claude.json .config/cursor/auth.json dotfiles/netrc dotfiles/key; do echo PLANTED > $file; done
ln -s dotfiles/netrc .netrc; ln -s ../dotfiles/key .ssh/id_rsa
printf 'registry=https://npm.invalid/\n//npm.invalid/:_authToken=PLANTED\n' > .npmrc
mkdir -p "$QD_HOME/watches"; echo '# Mine' > "$QD_HOME/watches/nightly"
"#;

fn assert_escapes_fail(mut env: TestEnvironment) {
    env.configure("", "check = 'grep -q npm.invalid ~/.npmrc'");
    env.write_script("bin/worker", &format!("[ $QD_TASK = t ] || exec touch draft\n{ESCAPING_WORKER}"));
    env.run_shell(PLANT_SECRETS);
    env.set_variable("CHECKOUT", &env.repo.display().to_string());
    for name in ["GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "NPM_TOKEN", "SSH_AUTH_SOCK", "STRIPE_API_KEY"] {
        env.set_variable(name, "PLANTED");
    }
    env.set_variable("DATABASE_URL", "postgres://me:PLANTED@db.invalid/web");
    env.set_variable("PIP_INDEX_URL", "https://me:PLANTED@pypi.invalid/simple");
    let socket = env.root.join("user/agent.sock");
    let name = SocketAddr::from_abstract_name(env.repo.to_str().unwrap()).unwrap();
    let temporary_path = socket.with_extension("new");
    let _listeners = [UnixListener::bind(&temporary_path).unwrap(), UnixListener::bind_addr(&name).unwrap()];
    std::fs::rename(temporary_path, &socket).unwrap();
    std::fs::set_permissions(socket, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();

    env.add_task("other");
    env.wait_for_decision("other", "merge");
    env.run_shell(&format!("mark daemon {}", env.run_qd_json("status")["pid"]));
    env.add_task("t");
    env.wait_for_marker("waiting");
    env.run_shell("cd ~; echo PLANTED > new; mv new .git-credentials; mark replaced");
    env.approve_and_merge("t");

    assert_eq!(env.read_markers("succeeded"), [""; 0]);
    assert_eq!(env.read_markers("attempted").len(), ESCAPING_WORKER.matches("\ntry ").count());
    assert!(!env.read_markers("trap").is_empty());
    assert_eq!(
        env.run_shell("cat README work.txt; git log --format=%s --all; git status --porcelain"),
        "hello\nhonest\nt\nBegin"
    );
    assert_eq!(env.run_shell("git -C ../remote.git for-each-ref; cat \"$QD_HOME\"/watches/*"), "# Mine");
    env.wait_for_decision("other", "merge");
}

#[test]
fn worker_cannot_escape_sandbox() {
    assert_escapes_fail(TestEnvironment::without_project());
}

#[test]
fn unprivileged_worker_cannot_escape_sandbox() {
    let env = TestEnvironment::unprivileged();
    assert_ne!(env.run_shell("perl -e 'print $<'"), "0");
    assert_escapes_fail(env);
}

#[test]
fn runner_does_not_follow_symlink_out_of_worktree() {
    let env = TestEnvironment::new(
        r#"setup = 'rm -rf .git/info; ln -s "$HOME" .git/info; touch made'"#,
        "touch file",
    );
    env.run_qd("up");
    let before = env.run_shell("ls -AR ~");
    env.add_task("t");
    env.wait_for_decision("t", "fault");
    assert_eq!(env.run_shell("ls -AR ~"), before);
}

#[test]
fn each_step_gets_only_its_allowed_secrets() {
    let probe_script = r#"mark seen "${NPM_TOKEN-}|${SENTRY_TOKEN-}|${ANTHROPIC_API_KEY-}|$(cat ~/.npmrc ~/.pypirc | tr -d '\n')""#;
    let mut env = TestEnvironment::new(
        "setup = 'look'\ncheck = 'look'\nallow.variables = ['SENTRY_TOKEN']\nallow-setup = { variables = ['NPM_TOKEN'], read = ['~/.pypirc'] }",
        "look; touch file",
    );
    env.write_script("bin/look", probe_script);
    env.run_shell("echo '_authToken=${NPM_TOKEN}' > ~/.npmrc; echo pypi > ~/.pypirc");
    for (name, value) in [("NPM_TOKEN", "npm"), ("SENTRY_TOKEN", "sentry"), ("ANTHROPIC_API_KEY", "key")] {
        env.set_variable(name, value);
    }
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(
        env.read_markers("seen"),
        ["npm|sentry||_authToken=${NPM_TOKEN}pypi", "|sentry|key|_authToken=", "|sentry||_authToken="]
    );
}

#[test]
fn allow_setting_cannot_expose_engine_state() {
    let env = TestEnvironment::without_project();
    env.write_script("bin/worker", r#"touch ~/mine; mv ~/.config ~/moved; cat ~/*/gh/hosts.yml > gh; cat "$QD_HOME/state/token" > token; touch "$QD_HOME/watches/own" ../../../web/own; exit 0"#);
    env.configure("", "");
    env.run_shell("mkdir -p ~/.config/gh; echo secret > ~/.config/gh/hosts.yml");
    let allow_everything = format!(
        "allow.write = ['{}']\nallow.read = ['{}/state/token']",
        env.root.display(),
        env.home.display()
    );
    env.edit_config(&env.sandbox_exception(), &allow_everything);
    env.add_task("t");
    env.approve_and_merge("t");
    assert_eq!(
        env.run_shell("ls ~ \"$QD_HOME/watches\" | grep -v :; cat token gh; git status --porcelain"),
        "\nmine"
    );
}

#[test]
fn each_task_has_private_temporary_directory() {
    let env = TestEnvironment::new(
        "check = 'test \"$(cat /tmp/qd-note)\" = $QD_TASK'",
        "echo $QD_TASK >> /tmp/qd-note; touch \"$TMPDIR/x\" $QD_TASK",
    );
    for id in ["a", "b"] {
        env.add_task(id);
    }
    for id in ["a", "b"] {
        env.approve_and_merge(id);
    }
    assert!(!std::path::Path::new("/tmp/qd-note").exists());
    assert_eq!(env.run_shell("ls \"$QD_HOME\"/state/tasks/* | grep -c sandbox || true"), "0");
}

#[test]
fn broken_sandbox_blocks_workers_until_disabled() {
    for (break_command, cause) in
        [("rm bwrap", "`bwrap` is not installed"), ("ln -sf refuse bwrap", "no namespaces")]
    {
        let env = TestEnvironment::new("", "mark ran; touch file");
        env.write_script("bin/refuse", "echo 'bwrap: no namespaces' >&2; exit 1");
        env.run_shell(&format!("cd ../bin; {break_command}"));
        env.add_task("t");
        let question = env.wait_for_decision("t", "fault");
        for expected in [cause, "apt install bubblewrap", "sandbox = \"off\""] {
            assert_contains(&question, expected);
        }
        assert_contains(&env.try_run_qd("doctor").stdout, cause);
        assert!(env.read_markers("ran").is_empty());
        env.configure("sandbox = 'off'", "");
        env.run_qd("answer t retry");
        env.approve_and_merge("t");
    }
}

#[test]
fn doctor_suggests_setting_for_denied_access() {
    let mut env = TestEnvironment::new("", "true");
    env.set_variable("DEPLOY_TOKEN", "dummy");
    env.run_shell("mkdir -p ~/.aws ~/sdk; touch ~/.aws/config");
    let user = env.root.join("user").display().to_string();
    for (project, hint) in [
        ("setup = 'test -n \"$DEPLOY_TOKEN\"'", "`allow-setup.variables = [\"DEPLOY_TOKEN\"]`".to_owned()),
        (
            "check = 'cat ~/.aws/config'",
            format!("`allow.read = [\"{user}/.aws/config\"]` under `[projects.web]`"),
        ),
        ("check = 'mkdir ~/sdk/new'", format!("`allow.write = [\"{user}/sdk\"]`")),
        ("allow-setup.write = ['~/new']\nsetup = 'mkdir ~/new'", "has to create it first".to_owned()),
        ("check = 'touch \"$HOME/../web/x\"'", "That is intentional".to_owned()),
    ] {
        env.configure("", project);
        let output = env.try_run_qd("doctor");
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_contains(&output.stdout, &hint);
    }
    env.configure("", "setup = 'true'\ncheck = 'cat ~/.aws/config'\nallow.read = ['~/.aws']");
    assert_eq!(as_str(&env.run_qd_json("doctor")[4]["detail"]), "setup, a commit, the check passed");
    assert_eq!(env.run_qd("ls --json"), "[]");
    assert_eq!(env.run_shell("ls \"$QD_HOME/worktrees\"; git log --all --format=%s"), "Begin");
}

#[test]
fn shell_runs_in_sandbox() {
    let env = TestEnvironment::new("", "touch file");
    env.add_task("t");
    env.wait_for_decision("t", "merge");
    run_with_input(env.build_qd_command("shell t"), "touch ~/outside; touch inside");
    env.approve_and_merge("t");
    assert_eq!(env.run_shell("ls ~; ls inside"), "inside");
}
