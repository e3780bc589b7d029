# Completion of tarn for fish: tarn completion fish | source
function __tarn_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    $words[1] complete -- $words[2..] "$last" 2>/dev/null
end
complete -c tarn -f -a '(__tarn_complete | string match -v :path)'
complete -c tarn -F -n '__tarn_complete | string match -q :path'
