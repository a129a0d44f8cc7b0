package plugin

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
)

var (
	validKey = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
	// secretKey must do without the plug-in's metadata, which marks no secrets.
	secretKey = regexp.MustCompile(`(?i)(passwd|password|passphrase|pwd|secret|secret_?key|api_?key|token|community|_kg)$`)
)

// reserved are parameters that would undo the confirmation.
var reserved = map[string]string{
	"action":         "Picket chooses the action",
	"option":         "Picket chooses the action",
	"help":           "the plug-in would print its help and report success",
	"version":        "the plug-in would print its version and report success",
	"missing_as_off": "a mistyped plug would count as a machine that is off",
}

// timingSpecs are passed on like any other parameter, and also set the deadline.
var timingSpecs = []param.Spec{
	{Name: "login_timeout", Type: param.Duration},
	{Name: "power_timeout", Type: param.Duration},
	{Name: "power_wait", Type: param.Duration},
	{Name: "delay", Type: param.Duration},
}

// canonical spells a key as plug-ins compare it.
func canonical(key string) string { return strings.ReplaceAll(key, "-", "_") }

// Values checks a plug-in's table from the configuration as far as is possible
// without the plug-in, and returns every value as text.
func Values(table map[string]any) (param.Values, []param.Problem) {
	values := param.Values{}
	var problems []param.Problem
	for _, key := range slices.Sorted(maps.Keys(table)) {
		text, cause, remedy := checkEntry(canonical(key), table[key])
		if cause == "" && values.Has(canonical(key)) {
			cause, remedy = "is given twice, with - and with _", "keep one"
		}
		if cause != "" {
			problems = append(problems, param.Problem{Key: key, Cause: cause, Remedy: remedy})
			continue
		}
		values[canonical(key)] = text
	}
	_, wrongTimes := times(values)
	return values, append(problems, wrongTimes...)
}

func checkEntry(key string, value any) (text, cause, remedy string) {
	stem, isFile := strings.CutSuffix(key, param.FileSuffix)
	script, isScript := strings.CutSuffix(key, "_script")
	switch {
	case !validKey.MatchString(key):
		return "", "is not a parameter name", "use letters, digits and underscores"
	case reserved[stem] != "":
		return "", reserved[stem], "remove it"
	case strings.HasPrefix(key, "pcmk_"):
		return "", "is a setting of Pacemaker, not of the plug-in", "remove it; name the machine with plug"
	case secretKey.MatchString(key):
		problem := param.InlineSecret(key)
		return "", problem.Cause, problem.Remedy
	case isScript && secretKey.MatchString(script):
		problem := ScriptProblem(key, script)
		return "", problem.Cause, problem.Remedy
	}
	switch value := value.(type) {
	case string:
		text = value
	case int64, bool:
		text = fmt.Sprint(value)
	case float64:
		text = strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return "", "a plug-in takes only text, numbers, true and false", "write it as one string, as the plug-in's manual shows"
	}
	switch {
	case strings.ContainsAny(text, "\n\r\x00"):
		return "", "has a line break, which would start another parameter", "write it on one line"
	case isFile && secretKey.MatchString(stem) && !filepath.IsAbs(text):
		return "", "is not an absolute path", "give the file's full path, starting with /"
	}
	return text, "", ""
}

// ScriptProblem refuses a key that would fetch a secret by running a script.
func ScriptProblem(key, secret string) param.Problem {
	return param.Problem{Key: key, Cause: "a script could hang or fail in the middle of a fence",
		Remedy: "keep the secret in a file on each node and set " + secret + param.FileSuffix}
}

func times(v param.Values) (param.Values, []param.Problem) {
	given := map[string]string{}
	for _, spec := range timingSpecs {
		if v.Has(spec.Name) {
			given[spec.Name] = v.String(spec.Name)
		}
	}
	parsed, problems := param.CheckText(timingSpecs, given)
	return parsed, append(problems, agents.Agent{}.Validate(parsed)...)
}

// startupTime is what a plug-in gets, at least, to print its metadata.
const startupTime = 10 * time.Second

// timing leaves room for all that the plug-in itself was told to wait for.
func timing(v param.Values) agents.Timing {
	t, _ := times(v)
	login := cmp.Or(t.Duration("login_timeout"), agents.DefaultLoginTimeout)
	run := login + cmp.Or(t.Duration("power_timeout"), agents.DefaultPowerTimeout)
	return agents.Timing{Login: max(login, startupTime), Read: run, Power: run + t.Duration("power_wait") + t.Duration("delay")}
}
