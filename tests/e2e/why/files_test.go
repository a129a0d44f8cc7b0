package why

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestFilesSavedOnWindowsWithHostNamesCarryAFailover(t *testing.T) {
	t.Parallel()
	r := clustertest.New(t, labtest.NewCluster(t, lab.Options{IPv6: true}, options), address)
	r.A.Settings = `after_fence = "off"` // a boot would lose its /etc/hosts
	r.Must(r.Install(r.Ctx()))

	// The members are known by IPv6 addresses, and the BMC by an IPv4 one.
	hosts := fmt.Sprintf("%v bmc-a.test\n", r.A.BMC.Addr())
	names := []string{"\n", "\r\n", fmt.Sprintf(`"%v"`, r.A.BMC.Addr()), `"bmc-a.test"`}
	for _, h := range r.Members() {
		hosts += fmt.Sprintf("%v %s.test\n", h.Addr6(lab.LAN), h.Name)
		names = append(names, fmt.Sprintf(`"%v"`, h.Addr(lab.LAN)), `"`+h.Name+`.test"`, fmt.Sprintf(`"%v:`, h.Addr(lab.LAN)), `"`+h.Name+`.test:`)
	}
	for _, h := range r.Members() {
		r.Must(h.WriteFile(cluster.ConfigDir+"/hosts", hosts, 0o644))
		_, err := h.Run(r.Ctx(), "mount", "--bind", cluster.ConfigDir+"/hosts", "/etc/hosts")
		r.Must(err)
		files := []string{cluster.ConfigFile, cluster.KeyFile, cluster.PasswordFile}
		if h == r.Witness {
			files = []string{r.WitnessFile()}
		}
		for _, file := range files {
			text, err := os.ReadFile(h.Path(file))
			r.Must(err)
			r.Must(os.WriteFile(h.Path(file), []byte("\ufeff"+strings.NewReplacer(names...).Replace(string(text)+"\n")), 0))
		}
	}

	r.Must(r.Enable())
	r.AwaitHealthy()
	r.First = r.AwaitAnswer(r.A.Host)
	if status := r.Picket(r.B, "status", "--json"); !strings.Contains(status, "w.test:7846") || !strings.Contains(status, "ipmi bmc-a.test") {
		t.Fatalf("the names are not in use:\n%s", status)
	}
	r.A.Crash()
	r.ExpectFencedTakeover()
}
