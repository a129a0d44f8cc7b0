package guards

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/sandbox"
	"github.com/picket-ha/picket/quorum/ledger"
)

// request sends its input to the daemon's socket, and prints the answer's code.
// The arguments are the method and the path.
func request(args []string) error {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", api.DefaultSocket)
	}}
	body, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	req, err := http.NewRequest(args[0], "http://picket"+args[1], strings.NewReader(string(body)))
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	fmt.Print(response.StatusCode)
	return response.Body.Close()
}

func TestUnprivilegedUserChangesNothingByAnyCommandRequestOrFile(t *testing.T) {
	if !sandbox.HasUsers() {
		t.Fatal("a user namespace has no second user: run this test as root")
	}
	r := newRig(t).start()
	asNobody := func(argv ...string) (string, error) {
		return r.A.Output(r.Ctx(), lab.Program{Argv: argv, User: "nobody"})
	}
	if out, err := asNobody("picket", "status"); err != nil || !strings.Contains(out, "web") {
		t.Errorf("anyone may see the status, but it gave %q, %v", out, err)
	}
	const changed = cluster.ConfigDir + "/changed.toml"
	r.Services = ""
	r.Must(r.A.WriteFile(changed, r.Config(), 0o644))
	for _, command := range []string{
		"move web b", "start web", "stop web", "restart web", "clear web", "promote web b --accept-data-loss",
		"maintenance on", "maintenance off", "drain a", "undrain a", "fence b", "attest-off b", "admit b",
		"apply " + changed, "key rotate", "config show",
	} {
		if _, err := asNobody(strings.Fields("picket --yes " + command)...); err == nil || !strings.Contains(err.Error(), "root") {
			t.Errorf("%s: want a refusal that mentions root, got %v", command, err)
		}
	}
	for _, command := range []string{"recover", "key add " + cluster.KeyFile, "key prune " + cluster.KeyFile, "witness-config w"} {
		if _, err := asNobody(strings.Fields("picket --yes " + command)...); err == nil || !strings.Contains(err.Error(), "root") && !strings.Contains(err.Error(), "permission denied") {
			t.Errorf("%s: want a refusal for lack of permission, got %v", command, err)
		}
	}

	// The command stops at its first refusal, so the socket is asked directly too.
	ask := func(user, endpoint, body string) string {
		p := playing("request", strings.Fields(endpoint)...)
		p.User, p.Stdin = user, body
		code, err := r.A.Output(r.Ctx(), p)
		r.Must(err)
		return code
	}
	stop := string(ledger.Command{Order: 1, Needs: ledger.Version, Ops: []ledger.Op{ledger.Run{Services: []string{"web"}, Mode: ledger.Stop}}}.Encode())
	for endpoint, body := range map[string]string{"POST /v1/order": stop, "POST /v1/configure": `{"revision":1}`, "GET /v1/view": "", "GET /v1/views": ""} {
		if code := ask("nobody", endpoint, body); code != strconv.Itoa(http.StatusForbidden) {
			t.Errorf("%s was answered with %s", endpoint, code)
		}
	}

	// Directories that the user may not enter make find fail, so only its output counts.
	open, _ := asNobody("find", "/run/picket", cluster.StateDir, cluster.ConfigDir, "!", "-type", "l", "(",
		"-writable", "-o", "-readable", "(", "-name", "*.db", "-o", "-name", "*.key", "-o", "-name", "*.password", ")", ")")
	if open != api.DefaultSocket+"\n" {
		t.Errorf("only the socket should be open to the user, but these are:\n%s", open)
	}
	r.expectUnchanged()

	if code := ask("", "POST /v1/order", stop); code != strconv.Itoa(http.StatusOK) {
		t.Errorf("the same order from root was answered with %s", code)
	}
}
