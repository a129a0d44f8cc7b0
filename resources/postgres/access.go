package postgres

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	replicationRole = "picket_replication"
	// ownMark ends each line that Picket keeps in a user's file.
	ownMark = " # managed by Picket"
	// defaultClients is in the pg_hba.conf of a new cluster until clients is set.
	defaultClients = "host all all samenet scram-sha-256 # Picket's default; the clients key replaces it"
)

// surround replaces Picket's lines in a file, and keeps every other.
func surround(content string, first, last []string) string {
	var b strings.Builder
	for _, line := range first {
		b.WriteString(line + ownMark + "\n")
	}
	continued := false
	for line := range strings.Lines(strings.TrimPrefix(content, "\ufeff")) {
		if !strings.HasSuffix(strings.TrimSpace(line), strings.TrimSpace(ownMark)) {
			b.WriteString(strings.TrimSuffix(line, "\n") + "\n")
			continued = strings.HasSuffix(strings.TrimRight(line, "\r\n"), `\`)
		}
	}
	if continued && len(last) > 0 {
		b.WriteString("\n") // or the server would join the next line to the user's last
	}
	for _, line := range last {
		b.WriteString(line + ownMark + "\n")
	}
	return b.String()
}

// writeAccess puts Picket's own access before the user's rules, and the clients
// after them.
func (d *driver) writeAccess(ctx context.Context) (changed bool, err error) {
	first := []string{fmt.Sprintf("local postgres %q peer map=picket", d.user)}
	for _, network := range d.peerNetworks(ctx) {
		first = append(first, "host replication,postgres "+replicationRole+" "+network+" scram-sha-256")
	}
	first = append(first, "host replication,all "+replicationRole+" all reject")
	var last []string
	for _, client := range d.clients {
		network, _ := clientNetwork(client)
		last = append(last, "host all all "+network+" scram-sha-256")
	}
	hba, err := d.owner.read(d.layout.hba)
	if err != nil {
		return false, err
	}
	if d.clients != nil {
		hba = strings.ReplaceAll(hba, defaultClients, ownMark)
	}
	if changed, err = d.owner.update(d.layout.hba, surround(hba, first, last), durable); err != nil {
		return false, err
	}

	daemon, err := user.Current()
	if err != nil {
		return false, err
	}
	ident, err := d.owner.read(d.layout.ident)
	if ignoreMissing(err) != nil {
		return false, err
	}
	users := []string{fmt.Sprintf("picket %q %q", daemon.Username, d.user), fmt.Sprintf("picket %q %q", d.user, d.user)}
	mapped, err := d.owner.update(d.layout.ident, surround(ident, users, nil), durable)
	return changed || mapped, err
}

// peerNetworks returns the addresses that other nodes connect from.
func (d *driver) peerNetworks(ctx context.Context) []string {
	var networks []string
	for _, peer := range d.host.Peers() {
		for _, host := range peer.Addresses {
			if isLoopback(host) {
				networks = append(networks, "127.0.0.1/32") // the source of every connection to 127.0.0.0/8
			}
			if network, ok := clientNetwork(host); ok {
				networks = append(networks, network)
			} else {
				networks = append(networks, d.lookUp(ctx, host)...)
			}
		}
	}
	slices.Sort(networks)
	return slices.Compact(networks)
}

// lookUp resolves a name once, since the server would need reverse DNS to match
// it. That remains the way if the name cannot be resolved now.
func (d *driver) lookUp(ctx context.Context, host string) []string {
	if networks, known := d.names[host]; known {
		return networks
	}
	limited, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	networks := []string{fmt.Sprintf("%q", host)}
	if addresses, err := net.DefaultResolver.LookupHost(limited, host); err == nil {
		networks = nil
		for _, address := range addresses {
			network, _ := clientNetwork(address)
			networks = append(networks, network)
		}
	}
	if ctx.Err() == nil {
		d.names[host] = networks
	}
	return networks
}

// passfile is where PostgreSQL's programs find the password. It is outside the
// data directory so that backups do not hold it.
func (o options) passfile() string {
	return filepath.Join(o.socketDir, fmt.Sprintf(".picket.%d.pgpass", o.port))
}

func (d *driver) writePassfile(password string) error {
	if err := d.owner.makeDir(d.socketDir, 0o755); err != nil {
		return err
	}
	escaped := strings.NewReplacer(`\`, `\\`, `:`, `\:`).Replace(password)
	_, err := d.owner.update(d.passfile(), "*:*:*:"+replicationRole+":"+escaped+"\n", volatile)
	return err
}

// ensureRole gives the replication role the current password, and the rights
// that pg_rewind needs.
func (d *driver) ensureRole(ctx context.Context) error {
	password, err := d.password()
	if err != nil {
		return err
	}
	rows, err := d.query(ctx, "SELECT 1 FROM pg_roles WHERE rolname = $1 AND rolcanlogin AND rolreplication", replicationRole)
	if err != nil || len(rows) > 0 && password == d.rolePassword {
		return err
	}
	verifier, err := scramVerifier(password)
	if err != nil {
		return err
	}
	err = d.commitLocally(ctx, `DO $$ BEGIN CREATE ROLE `+replicationRole+`; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
		ALTER ROLE `+replicationRole+` LOGIN REPLICATION PASSWORD '`+verifier+`';
		GRANT CONNECT ON DATABASE postgres TO `+replicationRole+`;
		GRANT EXECUTE ON FUNCTION pg_ls_dir(text, boolean, boolean), pg_stat_file(text, boolean),
			pg_read_binary_file(text), pg_read_binary_file(text, bigint, bigint, boolean) TO `+replicationRole)
	if err == nil {
		d.rolePassword = password
	}
	return err
}

// scramVerifier hashes a password as RFC 5803 describes, so that the password
// itself is never part of a statement.
func scramVerifier(password string) (string, error) {
	const iterations = 4096
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		return "", err
	}
	key := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored := sha256.Sum256(key("Client Key"))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(stored[:]), encode(key("Server Key"))), nil
}
