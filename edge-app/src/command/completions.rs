//! `tine completions`.

use super::{Arguments, COMMANDS, Exit, Failure, print};
use crate::config::unknown;

const SHELLS: [&str; 3] = ["bash", "zsh", "fish"];

pub fn run(arguments: &Arguments) -> Result<Exit, Failure> {
    match &*arguments.file().to_string_lossy() {
        "bash" => print(bash()),
        "zsh" => print(zsh()),
        "fish" => print(fish()),
        other => Err(Failure::usage(unknown("shell", other, SHELLS))),
    }
}

/// Within single quotes, as all three shells read them.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn bash() -> String {
    let names: Vec<_> = COMMANDS.iter().map(|command| command.name).collect();
    let mut script = format!(
        "_tine() {{\n    local word=${{COMP_WORDS[COMP_CWORD]}} choices=\n    \
         case $COMP_CWORD:${{COMP_WORDS[1]}}:$word in\n        \
         1:*) choices='{} --help --version' ;;\n        2:completions:*) choices='{}' ;;\n",
        names.join(" "),
        SHELLS.join(" "),
    );
    for command in COMMANDS {
        let flags: String = command.flags.iter().map(|flag| format!("--{} ", flag.name)).collect();
        script += &format!("        *:{}:-*) choices='{flags}--help' ;;\n", command.name);
    }
    script
        + "    esac\n    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n}\n\
           complete -o default -F _tine tine\n"
}

fn zsh() -> String {
    let mut script = "#compdef tine\n\nlocal -a names=(\n".to_string();
    for command in COMMANDS {
        script += &format!("    {}\n", quoted(&format!("{}:{}", command.name, command.summary)));
    }
    script += ")\nif (( CURRENT == 2 )); then\n    _describe command names\n    compadd -- --help --version\n    \
               return\nfi\n\
               shift words\n(( CURRENT-- ))\ncase $words[1] in\n";
    for command in COMMANDS {
        script += &format!("    {}) _arguments --help", command.name);
        for flag in command.flags {
            let value = flag.value.map(|value| format!(":{value}:_files")).unwrap_or_default();
            script += &format!(" {}", quoted(&format!("--{}[{}]{value}", flag.name, flag.doc)));
        }
        script += &match command.operands {
            ["SHELL"] => format!(" ':shell:({})' ;;\n", SHELLS.join(" ")),
            _ => " '*:file:_files' ;;\n".into(),
        };
    }
    script + "esac\n"
}

fn fish() -> String {
    let within = |name| format!("complete -c tine -n '__fish_seen_subcommand_from {name}'");
    let mut script =
        "complete -c tine -l help\ncomplete -c tine -n __fish_use_subcommand -l version\n"
            .to_string();
    script += &format!("{} -f -a '{}'\n", within("completions"), SHELLS.join(" "));
    for command in COMMANDS {
        let (name, summary) = (command.name, quoted(command.summary));
        script += &format!("complete -c tine -n __fish_use_subcommand -f -a {name} -d {summary}\n");
        for flag in command.flags {
            let takes = if flag.value.is_some() { " -r" } else { "" };
            script +=
                &format!("{} -l {}{takes} -d {}\n", within(name), flag.name, quoted(flag.doc));
        }
    }
    script
}
