"""`cudafix init` and `cudafix completion`: lines for a shell's start-up file."""

import sys
from argparse import Namespace

from cudafix.core.model.errors import BadInput, ExitStatus
from cudafix.tui.arguments import OPTIONS, SUBCOMMANDS

# At the prompt each only sets a variable. CUDAFIX_LAST is "STATUS COMMAND".
_HOOKS = {
    "bash": """\
_cudafix_remember() { _cudafix_status=$?; return $_cudafix_status; }
[[ ${PROMPT_COMMAND-} == *_cudafix_remember* ]] ||
    PROMPT_COMMAND=_cudafix_remember$'\\n'${PROMPT_COMMAND-}
cudafix() {
    CUDAFIX_LAST="${_cudafix_status:-0} $(fc -ln -1 2>/dev/null)" command cudafix "$@"
}
""",
    "zsh": """\
_cudafix_typed() { _cudafix_line=$1 }
_cudafix_remember() { _cudafix_last="$? ${_cudafix_line-}" }
autoload -Uz add-zsh-hook
add-zsh-hook preexec _cudafix_typed
add-zsh-hook precmd _cudafix_remember
cudafix() { CUDAFIX_LAST=${_cudafix_last-} command cudafix "$@" }
""",
    "fish": """\
function _cudafix_remember --on-event fish_postexec;
    set -g _cudafix_last "$status $argv";
end;
function cudafix;
    CUDAFIX_LAST="$_cudafix_last" command cudafix $argv;
end;
""",
}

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
        init) words="bash zsh fish" ;;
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
            init) compadd -- bash zsh fish ;;
            diff|{valued}) _files ;;
            *) compadd -- {subcommands} ;;
        esac
    fi
}}
compdef _cudafix cudafix
"""


def init(options: Namespace) -> int:
    if options.operand not in _HOOKS:
        raise BadInput(f"there is a hook for bash, zsh and fish, not for {options.operand}")
    sys.stdout.write(_HOOKS[options.operand])
    return ExitStatus.OK


def completion(options: Namespace) -> int:
    """Made from the same tables as the parser."""
    from cudafix.core.diagnosis.causes import CAUSES  # too slow for every shell's start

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
