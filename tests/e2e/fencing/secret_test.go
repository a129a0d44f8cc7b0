package fencing

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// indiscreetPlugin fails, and prints all its input. While it runs, it copies
// every command line and environment on its host.
const indiscreetPlugin = `#!/bin/sh
input=$(cat)
case $input in
action=metadata*) echo '<resource-agent name="fence_indiscreet"><parameters><parameter name="password"/></parameters>
<actions><action name="on"/><action name="off"/><action name="status"/></actions></resource-agent>' ;;
*) cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ >>` + processes + ` 2>/dev/null; echo "$input"; exit 1 ;;
esac
`

const processes = cluster.ConfigDir + "/processes"

func TestPasswordShowsNowhere(t *testing.T) {
	const marker, plugin, markerFile = agenttest.Password, cluster.ConfigDir + "/fence_indiscreet", cluster.ConfigDir + "/marker"
	curl := repo.Program(t, "curl", "curl")
	r := newRig(t, cluster.Options{})
	r.Settings = `http = "127.0.0.1:7847"`
	r.Must(r.WriteFile(markerFile, marker+"\n", 0o600))
	r.Must(r.WriteFile(plugin, indiscreetPlugin, 0o755))
	r.Must(r.A.BMC.SetPassword(r.Ctx(), marker))

	// Every level fails but the last. The Redfish service quotes the password that it rejects.
	indiscreet := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, password, _ := request.BasicAuth()
		http.Error(w, fmt.Sprintf(`{"error":{"code":"Base.1.8.GeneralError","message":"cannot parse %s"}}`, password), http.StatusBadRequest)
	})
	stuck := cordOf(r.A.Host)
	stuck.linger(agents.On)
	r.A.Fence = strings.ReplaceAll(r.redfish(indiscreet)+
		entry(plugin, "password_file", markerFile)+
		r.pdu(stuck)+"login_timeout = 0.3\npower_timeout = 0.3\n"+
		r.ec2(stuck, nil)+fmt.Sprintf("access_key = \"AKIDOTHER\"\nsecret_key_file = %q\n", markerFile)+
		r.A.Fence, cluster.PasswordFile, markerFile)
	r.start()

	r.A.Crash()
	r.expectTakeoverAfter(r.A.BMC)
	if evidence := r.AwaitEvent(r.B, "fenced", "a", "").Text; !strings.Contains(evidence, "password=***") {
		t.Errorf("the plug-in's words are not in the history, masked: %s", evidence)
	}
	r.expectRecovery()

	texts := map[string]string{}
	for _, command := range []string{"status", "status --json", "history", "history --json", "why web", "config show"} {
		texts[command] = r.Picket(r.B, strings.Fields(command)...)
	}
	texts["doctor"], _ = r.B.Picket(r.Ctx(), "doctor") // it fails, as most of the devices do
	for _, page := range []string{"metrics", "status", "history"} {
		text, err := r.B.Run(r.Ctx(), curl, "--fail", "--silent", "--show-error", "http://127.0.0.1:7847/"+page)
		r.Must(err)
		texts["/"+page] = text
	}
	seen, err := os.ReadFile(r.B.Path(processes))
	r.Must(err)
	if texts["processes"] = string(seen); !strings.Contains(texts["processes"], "picketd\x00--verbose") {
		t.Error("the plug-in did not see the daemon's command line")
	}
	for _, h := range r.Members() {
		texts["log of "+h.Name] = h.Log()
		texts["state of "+h.Name] = r.contents(h.Path(cluster.StateDir))
	}
	for where, text := range texts {
		if text == "" || strings.Contains(text, marker) {
			t.Errorf("%s is empty or holds the password:\n%q", where, text)
		}
	}
}

// contents joins all the files below dir.
func (r *rig) contents(dir string) string {
	var all strings.Builder
	r.Must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			all.Write(content)
		}
		return err
	}))
	return all.String()
}
