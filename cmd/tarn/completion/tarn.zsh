#compdef tarn
# Completion of tarn for zsh, after compinit: source <(tarn completion zsh)
_tarn() {
    local -a found
    found=(${(f)"$(${~words[1]} complete -- "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
    if [[ $found[1] == :path ]]; then
        compset -P '--[^=]#='
        _files
    else
        found=("${(@)found/$'\t'/:}")
        _describe tarn found
    fi
}
if [[ $funcstack[1] == _tarn ]]; then # loaded from $fpath
    _tarn "$@"
else
    compdef _tarn tarn
fi
