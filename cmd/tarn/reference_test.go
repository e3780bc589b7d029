package main

import (
	"cmp"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/require"

	"tarn/source"
)

var update = flag.Bool("update", false, "write docs/reference.md")

const referenceHead = "<!-- `make reference` writes this page from cmd/tarn and source.TableSettings. -->\n" +
	"# Reference\n\n" +
	"Every command, flag and key. [Configuration](configuration.md) has the rules that they share, and the exit codes.\n"

func TestTheReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/reference.md"
	var page strings.Builder
	page.WriteString(referenceHead)
	model := newParser(&flags{}).Model
	writeCommands(&page, model)
	writeSharedFlags(&page, model)
	writeTableKeys(t, &page)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page.String()), 0o644))
	}
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, page.String(), string(written), "docs/reference.md is out of date: run `make reference`")
}

func writeCommands(page *strings.Builder, model *kong.Application) {
	page.WriteString("\n## Commands\n")
	for _, command := range model.Leaves(true) {
		fmt.Fprintf(page, "\n### tarn %s\n\n%s\n", command.Path(), prose(command.Help))
		if len(command.Positional) > 0 {
			page.WriteString("\n| Argument | Meaning |\n|---|---|\n")
		}
		for _, argument := range command.Positional {
			writeRow(page, "`"+argument.Summary()+"`", prose(argument.Help))
		}
		writeFlags(page, command.Flags)
	}
}

func writeSharedFlags(page *strings.Builder, model *kong.Application) {
	page.WriteString("\n## Flags of every command\n")
	var titles []string
	groups := map[string][]*kong.Flag{}
	for _, flag := range model.Flags {
		title := cmp.Or(flag.Group, &kong.Group{Title: "General"}).Title
		if !slices.Contains(titles, title) {
			titles = append(titles, title)
		}
		groups[title] = append(groups[title], flag)
	}
	for _, title := range titles {
		fmt.Fprintf(page, "\n### %s\n", title)
		writeFlags(page, groups[title])
	}
}

func writeFlags(page *strings.Builder, flags []*kong.Flag) {
	if len(flags) > 0 {
		page.WriteString("\n| Flag | Variable | Default | Meaning |\n|---|---|---|---|\n")
	}
	statedDefault := regexp.MustCompile(` \(default: (.*)\)`)
	for _, flag := range flags {
		usage, variable, standard := "--"+flag.Name, "", flag.Default
		if !flag.IsBool() {
			usage += " " + cmp.Or(flag.PlaceHolder, strings.ToUpper(flag.Target.Type().Name()))
		}
		if isSetting(flag) {
			variable = "`" + variableOf(flag.Name) + "`"
		}
		if stated := statedDefault.FindStringSubmatch(flag.Help); stated != nil {
			standard = stated[1]
		}
		writeRow(page, "`"+usage+"`", variable, standard, prose(statedDefault.ReplaceAllString(flag.Help, "")))
	}
}

// writeTableKeys takes the meaning of each key from its field's comment, which also serves programs in Go.
func writeTableKeys(t *testing.T, page *strings.Builder) {
	file, err := parser.ParseFile(token.NewFileSet(), "../../source/selection.go", nil, parser.ParseComments)
	require.NoError(t, err)
	comments := map[string]string{}
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.Name == "TableSettings" {
			for _, field := range spec.Type.(*ast.StructType).Fields.List {
				comments[field.Names[0].Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
			}
		}
	}
	page.WriteString("\n## Keys of `[[table]]`\n\n| Key | Type | Meaning |\n|---|---|---|\n")
	types := map[reflect.Kind]string{reflect.Slice: "array", reflect.Map: "table", reflect.Bool: "boolean"}
	for field := range reflect.TypeFor[source.TableSettings]().Fields() {
		meaning, ok := strings.CutPrefix(comments[field.Name], field.Name+" ")
		require.True(t, ok, "TableSettings.%s needs a comment above it that starts with its name", field.Name)
		meaning = strings.TrimPrefix(meaning, "is ")
		writeRow(page, "`"+field.Tag.Get("toml")+"`", cmp.Or(types[field.Type.Kind()], field.Type.Kind().String()),
			prose(strings.ToUpper(meaning[:1])+meaning[1:]))
	}
}

func writeRow(page *strings.Builder, cells ...string) {
	for _, cell := range cells {
		page.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	page.WriteString("|\n")
}

// prose marks as code the flags in plain text, and whatever Markdown would take for its own.
func prose(text string) string {
	code := regexp.MustCompile("`[^`]*`" + `|"[^"]*"|--[a-z-]+|\[\[\w+]]|<\w+>|[\w.]*[*_][\w*]*`)
	return code.ReplaceAllStringFunc(text, func(found string) string { return "`" + strings.Trim(found, "`") + "`" })
}
