// Package repo tells tests where the checkout and its tools are.
package repo

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// started is taken before any test can change directory.
var started, _ = os.Getwd()

// Path joins elem to the root of the repository.
func Path(t testing.TB, elem ...string) string {
	t.Helper()
	for dir := started; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, filepath.Join(elem...))
		}
	}
	t.Fatalf("no go.mod in or above %q: run the tests inside the checkout", started)
	return ""
}

// Read returns the text of the file at Path(elem).
func Read(t testing.TB, elem ...string) string {
	t.Helper()
	text, err := os.ReadFile(Path(t, elem...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Tool returns the path of a program in the conda-forge environment that
// .ci/conda/ENV.txt describes, and fails the test if it is not installed.
func Tool(t testing.TB, env, program string) string {
	t.Helper()
	path := Path(t, ".tools", env, "bin", program)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s is missing: run `.ci/install conda %s`", path, env)
	}
	return path
}

// Program returns the path of a program on PATH, and fails the test, naming
// the Debian package, if there is none.
func Program(t testing.TB, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%s is missing: install the Debian package %s", name, debianPackage)
	}
	return path
}
