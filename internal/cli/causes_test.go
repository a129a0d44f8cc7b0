package cli_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/plan"
)

// neverExplained are the planner's obstacles that `why` cannot give as a cause.
var neverExplained = map[string]string{
	"%s may still be running it, and no other node is up to fence it": "any node with a lease is up to fence; only a simulation ends so",
	"its copy of %s cannot be promoted%s":                             "it refuses a move, and the service keeps running",
}

// plannerObstacles reads the planner's source for its causes, and for the format
// of every reason that it gives for each.
func plannerObstacles(t *testing.T) map[plan.Cause][]string {
	paths, _ := filepath.Glob("../plan/*.go")
	causes, formats := map[string]plan.Cause{}, map[string][]string{}
	text := func(e ast.Expr) string {
		literal, ok := e.(*ast.BasicLit)
		if !ok {
			t.Fatalf("%v is not a literal", e)
		}
		s, _ := strconv.Unquote(literal.Value)
		return s
	}
	named := func(e ast.Expr, name string) bool {
		id, ok := e.(*ast.Ident)
		return ok && id.Name == name
	}
	for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && named(spec.Type, "Cause") && len(spec.Values) > 0 {
				causes[spec.Names[0].Name] = plan.Cause(text(spec.Values[0]))
			}
			if call, ok := node.(*ast.CallExpr); ok && named(call.Fun, "obstacle") {
				cause := call.Args[0].(*ast.Ident).Name
				formats[cause] = append(formats[cause], text(call.Args[1]))
			}
		}
	}
	found := map[plan.Cause][]string{}
	for name, cause := range causes {
		if found[cause] = formats[name]; len(formats[name]) == 0 {
			t.Errorf("no call of obstacle gives %s", name)
		}
	}
	return found
}

func TestRunbookHasARowForEveryCause(t *testing.T) {
	runbook, err := os.ReadFile("../../docs/runbook.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range blockages {
		if !regexp.MustCompile("(?m)^\\|[^|]*\\|[^|]*`" + string(b.cause) + "`").Match(runbook) {
			t.Errorf("the runbook lacks the cause %s", b.cause)
		}
	}
}

func TestEveryObstacleOfThePlannerHasABlockage(t *testing.T) {
	obstacles, cases := plannerObstacles(t), slices.Collect(maps.Values(blockages))
	if len(obstacles) == 0 {
		t.Fatal("no cause was found in the planner's source")
	}
	verbs := regexp.MustCompile(`%[a-z]`)
	for cause, formats := range obstacles {
		for _, format := range formats {
			reason := regexp.MustCompile(verbs.ReplaceAllString(regexp.QuoteMeta(format), ".*"))
			covered := slices.ContainsFunc(cases, func(b blockage) bool { return b.cause == cause && reason.MatchString(b.says) })
			if !covered && neverExplained[format] == "" {
				t.Errorf("no blockage has the cause %s with the reason %q", cause, format)
			}
		}
	}
}
