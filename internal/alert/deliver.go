package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
)

// client follows no redirect, which would turn the POST into a GET and lose the
// message. Alerts are rare, so it keeps no connection.
var client = &http.Client{
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// hookName identifies a hook in the log, without its arguments or its URL's path.
func hookName(hook config.Alert) string {
	if len(hook.Command) > 0 {
		return hook.Command[0]
	}
	if address, err := url.Parse(hook.URL); err == nil && address.Host != "" {
		return address.Host
	}
	return hook.URLFile
}

// deliver runs a command once, since it may have acted before it failed, and
// tries a webhook again while that could help.
func (n *Notifier) deliver(hook config.Alert, m Message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(hook.Command) > 0 {
		return run(n.ctx, hook, m, append(body, '\n'))
	}
	for attempt := 0; ; attempt++ {
		passing, err := post(n.ctx, hook, body)
		if !passing || attempt == len(n.retryAfter) {
			return err
		}
		select {
		case <-time.After(n.retryAfter[attempt]):
		case <-n.ctx.Done():
			return err
		}
	}
}

func run(ctx context.Context, hook config.Alert, m Message, stdin []byte) error {
	ctx, cancel := context.WithTimeout(ctx, hook.Timeout)
	defer cancel()
	result, err := proc.Run(ctx, proc.Cmd{
		Path: hook.Command[0], Args: hook.Command[1:], Env: m.environment(), Stdin: stdin, MaxOutput: 4 << 10,
	})
	if err != nil {
		return err
	}
	return result.Err()
}

// post makes one attempt, and says whether its failure may pass.
func post(ctx context.Context, hook config.Alert, body []byte) (passing bool, err error) {
	address := hook.URL
	if hook.URLFile != "" {
		if address, err = param.ReadSecret(hook.URLFile); err != nil {
			return false, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, hook.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSpace(address), bytes.NewReader(body))
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return false, errors.New("the webhook's address is not a URL; it must begin with https:// or http://")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return true, withoutAddress(err, request.URL)
	}
	response.Body.Close()
	code := response.StatusCode
	if code/100 == 2 {
		return false, nil
	}
	// The rest of the answer may quote the address.
	passing = code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
	return passing, fmt.Errorf("the webhook answered %d %s", code, http.StatusText(code))
}

// withoutAddress keeps the cause of a failure, but not the URL or the host that
// it names: some services put the secret in the host name.
func withoutAddress(err error, address *url.URL) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	text := strings.ReplaceAll(err.Error(), address.Hostname(), "HOST")
	if len(address.Path) > 1 {
		text = strings.ReplaceAll(text, address.RequestURI(), "PATH")
	}
	return errors.New(text)
}
