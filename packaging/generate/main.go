// Command generate writes the files that the packages hold besides programs:
// manual pages, shell completions and third-party licence notices. It runs at
// the root of the repository, and is not shipped.
//
//	VERSION=1.2.3 SOURCE_DATE_EPOCH=1700000000 generate DIRECTORY
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/picket-ha/picket/internal/cli"
	"github.com/picket-ha/picket/internal/node"
	"github.com/picket-ha/picket/witness"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run() error {
	epoch, err := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64)
	if err != nil || len(os.Args) != 2 {
		return errors.New("give a directory, and set VERSION and SOURCE_DATE_EPOCH; `make packages` does")
	}
	agents, err := filepath.Glob("cmd/fence_picket_*")
	if err != nil {
		return err
	}
	agentPages, err := describeAgents(agents)
	if err != nil {
		return err
	}
	files, err := completions()
	if err != nil {
		return err
	}
	for _, p := range []struct {
		name     string
		programs []string
		pages    []page
	}{
		{"picket", []string{"cmd/picket", "cmd/picketd", "cmd/picket-witness"}, append(describeCommand(cli.Root(), 1), describeCommand(node.Command(), 8)...)},
		{"picket-witness", []string{"cmd/picket-witness"}, describeCommand(witness.Command(), 8)},
		{"picket-fence-agents", agents, agentPages},
	} {
		for _, page := range p.pages {
			files[fmt.Sprintf("share/%s/man/man%d/%s.%[2]d", p.name, page.section, page.name)] = page.roff(os.Getenv("VERSION"), time.Unix(epoch, 0).UTC())
		}
		if files["notices/"+p.name], err = notices(p.programs); err != nil {
			return err
		}
	}
	for name, content := range files {
		path := filepath.Join(os.Args[1], name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

func completions() (map[string][]byte, error) {
	var bash, fish, zsh bytes.Buffer
	root := cli.Root()
	err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenFishCompletion(&fish, true), root.GenZshCompletion(&zsh))
	return map[string][]byte{"completions/bash": bash.Bytes(), "completions/fish": fish.Bytes(), "completions/zsh": zsh.Bytes()}, err
}

// goTool returns what a go command prints.
func goTool(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return out, nil
}
