//! The facts about a kind of forge that are the same on all of its hosts.

#[derive(Debug)]
pub struct ForgeProfile {
    /// The product's name, for messages.
    pub display_name: &'static str,
    pub capabilities: ForgeCapabilities,
    /// The environment variables that can hold the user's credentials.
    pub credential_variables: &'static [&'static str],
    /// The paths at which a repository can have a pull request template, in order of precedence.
    pub pr_template_paths: &'static [&'static str],
    pub client: ClientProgram,
}

/// The features and limits that differ between forges.
#[derive(Debug, Clone, Copy)]
pub struct ForgeCapabilities {
    pub can_rerun_jobs: bool,
    /// The length to which the body of a pull request or a comment is truncated.
    pub max_body_chars: usize,
}

/// The command-line program through which a forge is accessed. It supplies the user's credentials.
#[derive(Debug, Clone, Copy)]
pub struct ClientProgram {
    pub name: &'static str,
    pub download_url: &'static str,
    /// The commands that install the program and log in, as text for the user.
    pub install_hint: &'static str,
    pub login_command: &'static str,
}
