package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"

	"tarn/fault"
	"tarn/source"
)

const (
	maxConfigSize = 1 << 20
	tableKey      = "table"
)

// configFile is a checked configuration file.
type configFile struct {
	values map[string]any // by flag: a string, or a []string of patterns
	tables []source.TableSettings
}

// readConfigFile returns an empty configuration if path is empty.
func readConfigFile(path string, model *kong.Application) (*configFile, error) {
	file := &configFile{values: map[string]any{}}
	if path == "" {
		return file, nil
	}
	file.tables = []source.TableSettings{} // so that a file without entries lifts those of the last sync
	text, err := readAtMost(path, maxConfigSize)
	if err != nil {
		return nil, fault.Usage.Errorf("cannot read the configuration file: %w", err)
	}
	var document map[string]any
	if _, err := toml.Decode(text, &document); err != nil {
		// The parser's message quotes what it found, which may be a password.
		syntax, _ := errors.AsType[toml.ParseError](err)
		return nil, fault.Usage.Errorf("%s, line %d: not valid TOML: write key = \"value\", with each key once, "+
			"in UTF-8 and with straight quotes (single ones around a backslash)", path, max(syntax.Position.Line, 1))
	}
	known := flagsByKey(model)
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(document)) {
		switch flag := known[key]; {
		case key == tableKey:
			file.tables, err = tableSettings(text, document[key], known)
		case flag == nil:
			err = unknownKey(key, append(slices.Sorted(maps.Keys(known)), tableKey))
		default:
			file.values[key], err = flagValue(flag, document[key])
		}
		if err != nil {
			problems = append(problems, fault.Usage.Errorf("%s: %w", path, err))
		}
	}
	return file, errors.Join(problems...)
}

func readAtMost(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return "", fmt.Errorf("%s is larger than %s", path, bytesText(limit))
	}
	return string(data), err
}

// flagsByKey covers every command, so that one file serves them all.
func flagsByKey(model *kong.Application) map[string]*kong.Flag {
	known := map[string]*kong.Flag{}
	for _, node := range append(model.Leaves(false), model.Node) {
		for _, flag := range node.Flags {
			if isSetting(flag) && flag.Name != "config" {
				known[flag.Name] = flag
			}
		}
	}
	return known
}

// flagValue turns a TOML value into what the flag would be given on the command line.
func flagValue(flag *kong.Flag, value any) (any, error) {
	isList := flag.Target.Kind() == reflect.Slice
	switch value := value.(type) {
	case string, bool, int64:
		text := fmt.Sprint(value)
		return text, checkValue(flag, text, flag.Name)
	case []any:
		list := make([]string, 0, len(value))
		for _, item := range value {
			if text, ok := item.(string); ok {
				list = append(list, text)
			}
		}
		if len(value) == 0 && flag.Name == "tables" {
			return nil, errors.New("tables is empty: list some, or remove the key to mirror every table")
		}
		if isList && len(list) == len(value) {
			return list, nil
		}
	}
	if isList {
		return nil, fmt.Errorf(`%s takes a list of patterns, such as ["public.orders"]`, flag.Name)
	}
	return nil, fmt.Errorf("%s takes one value: text in quotes, a whole number, true or false", flag.Name)
}

// checkValue tries a value first, since kong would blame the flag for one that came from elsewhere.
func checkValue(flag *kong.Flag, text, origin string) error {
	if flag.Enum != "" && !flag.EnumMap()[text] {
		return fault.Usage.Errorf("%s must be one of %s", origin, strings.Join(flag.EnumSlice(), ", "))
	}
	decoding := &kong.DecodeContext{Value: flag.Value, Scan: kong.Scan().PushTyped(text, kong.FlagValueToken)}
	if err := flag.Mapper.Decode(decoding, reflect.New(flag.Target.Type()).Elem()); err != nil {
		return fault.Usage.Errorf("%s: %w", origin, err)
	}
	return nil
}

func tableSettings(text string, entries any, flags map[string]*kong.Flag) ([]source.TableSettings, error) {
	var document struct {
		Tables []source.TableSettings `toml:"table"`
	}
	if _, isText := entries.(string); isText {
		return nil, unknownKey(tableKey, []string{"tables"})
	}
	meta, err := toml.Decode(text, &document)
	if err != nil {
		return nil, fmt.Errorf("a [[table]] entry is malformed: %w", err)
	}
	var keys []string
	for field := range reflect.TypeFor[source.TableSettings]().Fields() {
		keys = append(keys, field.Tag.Get("toml"))
	}
	for _, key := range meta.Undecoded() {
		switch {
		case key[0] != tableKey:
		case flags[key[1]] != nil && key[1] != "exclude":
			return nil, fmt.Errorf("%s is not a setting of one table: move it above the first [[table]]", key[1])
		default:
			return nil, fmt.Errorf("in [[table]]: %w", unknownKey(key[1], keys))
		}
	}
	for i, entry := range document.Tables {
		if entry.Name == "" {
			return nil, fmt.Errorf(`[[table]] number %d has no name: add one such as name = "public.orders"`, i+1)
		}
		if entry.Columns != nil && len(entry.Columns) == 0 {
			return nil, fmt.Errorf("[[table]] %s takes no columns: list some, or leave the table out with exclude", entry.Name)
		}
	}
	return document.Tables, nil
}

func unknownKey(key string, known []string) error {
	if guess := nearest(key, known); guess != "" {
		return fmt.Errorf("unknown key %q: did you mean %q?", key, guess)
	}
	return fmt.Errorf("unknown key %q: the keys are %s", key, strings.Join(known, ", "))
}

// nearest returns the candidate that word most likely stands for, or "" if none is close.
func nearest(word string, candidates []string) string {
	const longest = 64
	if word = strings.ToLower(word); len(word) > longest {
		return ""
	}
	best, least := "", max(len(word)/3, 2)+1
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(word, candidate)
		if len(word) > 3 && strings.Contains(candidate, word) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = candidate, distance
		}
	}
	return best
}
