# Runs $1 in an interactive zsh, types $2 and a tab, and prints the line that results.
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "autoload compinit; $1; "'show() { print -r $BUFFER >line; exit }; zle -N show; bindkey "^T" show; echo $((6*7))up'
zpty -r shell output '*42up*'
zpty -wn shell "$2"$'\t\C-T'
zpty -r shell >/dev/null
cat line && rm line
