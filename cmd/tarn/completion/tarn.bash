# Completion of tarn for bash: eval "$(tarn completion bash)"
_tarn() {
    local words word
    # COMP_WORDS is split at = and : too. The dot keeps an empty last word.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}."
    words[${#words[@]} - 1]=${words[${#words[@]} - 1]%.}
    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        if [[ $word == :path ]]; then
            compopt -o default 2>/dev/null
        else
            COMPREPLY+=("${word#*=}")
        fi
    done < <("${1/#\~/$HOME}" complete -- "${words[@]:1}" 2>/dev/null)
}
complete -F _tarn tarn
