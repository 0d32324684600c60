"""`cudafix completion`: shell completion, made from the same tables as the parser."""

import sys
from argparse import Namespace

from cudafix.core.diagnosis.causes import CAUSES
from cudafix.core.model.errors import BadInput, ExitStatus
from cudafix.tui.arguments import OPTIONS, SUBCOMMANDS

_BASH = """\
_cudafix() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} index words
    for ((index = 1; index < COMP_CWORD; index++)); do
        if [[ ${{COMP_WORDS[index]}} == -- ]]; then
            ((index + 1 == COMP_CWORD)) && COMPREPLY=($(compgen -c -- "$word"))
            return 0
        fi
    done
    case ${{COMP_WORDS[COMP_CWORD-1]}} in
        explain) words="{causes}" ;;
        completion) words="bash zsh" ;;
        diff|{valued}) [[ $word == -* ]] || return 0; words="{flags}" ;;
        *) [[ $word == -* ]] && words="{flags}" || words="{subcommands}" ;;
    esac
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _cudafix cudafix
"""

_ZSH = """\
#compdef cudafix
_cudafix() {{
    local dashes=${{words[(i)--]}}
    if ((dashes < CURRENT)); then
        shift $dashes words
        ((CURRENT -= dashes))
        _normal
    elif [[ $PREFIX == -* ]]; then
        compadd -- {flags}
    else
        case ${{words[CURRENT-1]}} in
            explain) compadd -- {causes} ;;
            completion) compadd -- bash zsh ;;
            diff|{valued}) _files ;;
            *) compadd -- {subcommands} ;;
        esac
    fi
}}
compdef _cudafix cudafix
"""


def completion(options: Namespace) -> int:
    template = {"bash": _BASH, "zsh": _ZSH}.get(options.operand)
    if not template:
        raise BadInput(f"there is completion for bash and zsh, not for {options.operand}")
    flags = {name: settings for group in OPTIONS.values() for name, settings in group.items()}
    sys.stdout.write(
        template.format(
            causes=" ".join(CAUSES),
            flags=" ".join([*flags, "--help", "--version"]),
            subcommands=" ".join(filter(None, SUBCOMMANDS)),
            valued="|".join(name for name, settings in flags.items() if "metavar" in settings),
        )
    )
    return ExitStatus.OK
