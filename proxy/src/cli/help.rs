//! `longhaul --help`, with the commands under headings, which clap does not offer.

use clap::Command;

const GROUPS: [(&str, &str); 7] = [
    ("Every day", "run dashboard ls cost status search"),
    ("Try it", "demo replay import"),
    (
        "Look into a conversation",
        "context memory breaks tail show export quiz",
    ),
    (
        "Steer a conversation",
        "note compact retire pin unpin restore pause resume release forget",
    ),
    ("Run the proxy", "start stop restart serve service"),
    (
        "Set up",
        "doctor config env statusline mcp completions man uninstall",
    ),
    ("Share it with a team", "tenants token store"),
];

pub fn grouped(program: Command) -> Command {
    let style = program.get_styles().get_header();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (heading, names) in GROUPS {
        template += &format!("\n{style}{heading}:{style:#}\n");
        for command in names
            .split(' ')
            .filter_map(|name| program.find_subcommand(name))
        {
            let about = command.get_about().unwrap_or_default();
            template += &format!("  {:<12} {about}\n", command.get_name());
        }
    }
    template += &format!("\n{style}Options for every command:{style:#}\n{{options}}\n");
    template += "\n`longhaul help COMMAND` shows a command's own options.";
    program.help_template(template)
}
