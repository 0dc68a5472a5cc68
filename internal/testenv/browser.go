package testenv

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"
)

// Chromium is a headless browser with one tab, driven through chromedriver by the WebDriver protocol.
type Chromium struct {
	t       TB
	session string
}

// Keys that Press takes, besides text.
const (
	KeyEnter = "\ue007"
	KeyRight = "\ue014"
)

// message is a JSON object of the protocol.
type message = map[string]any

// Browser starts Chromium with an empty profile. It can reach loopback addresses only.
func Browser(t TB) *Chromium {
	t.Helper()
	home, driver := t.TempDir(), ""
	Serve(t, func() Command {
		addr := FreeAddr(t)
		_, port, _ := net.SplitHostPort(addr) // FreeAddr gives both
		driver = "http://" + addr
		return Command{Path: Program(t, "chromedriver"), Args: []string{"--port=" + port}, Env: []string{
			"HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_CACHE_HOME=" + home,
		}}
	}, func() error { return GetOK(driver + "/status") })

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server", "--hide-scrollbars",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + home, "--window-size=1280,900",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium refuses to run as root with it
	}
	b := &Chromium{t: t, session: driver + "/session"}
	var started struct{ SessionID string }
	must(t, b.send(http.MethodPost, "", message{"capabilities": message{"alwaysMatch": message{
		"goog:chromeOptions": message{"binary": Program(t, "chromium"), "args": args},
		"goog:loggingPrefs":  message{"browser": "ALL"},
	}}}, &started), "start Chromium")
	b.session += "/" + started.SessionID
	// Failing that, it is killed with chromedriver's process group.
	t.Cleanup(func() { _ = b.send(http.MethodDelete, "", message{}, nil) })
	return b
}

func (b *Chromium) send(method, path string, body message, result any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, b.session+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: startTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply struct{ Value json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("chromedriver: %.300s", reply.Value)
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(reply.Value, result)
}

func (b *Chromium) do(path string, body message, result any) {
	b.t.Helper()
	must(b.t, b.send(http.MethodPost, path, body, result), "browser "+path)
}

// Open loads a page.
func (b *Chromium) Open(url string) {
	b.t.Helper()
	b.do("/url", message{"url": url}, nil)
}

// Eval returns the value of a JavaScript expression, as text.
func (b *Chromium) Eval(expression string) (string, error) {
	var text string
	err := b.send(http.MethodPost, "/execute/sync", message{"script": "return String(" + expression + ")", "args": []string{}}, &text)
	return text, err
}

// Text returns what can be seen of the elements that match a CSS selector.
func (b *Chromium) Text(selector string) (string, error) {
	return b.Eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join("\n")`, selector))
}

// Click waits for an element, and clicks it as a mouse would.
func (b *Chromium) Click(selector string) {
	b.t.Helper()
	Eventually(b.t, time.Minute, func() error {
		var found map[string]string
		if err := b.send(http.MethodPost, "/element", message{"using": "css selector", "value": selector}, &found); err != nil {
			return err
		}
		const idKey = "element-6066-11e4-a52e-4f735466cecf" // fixed by the protocol
		return b.send(http.MethodPost, "/element/"+found[idKey]+"/click", message{}, nil)
	})
}

// Press types on the keyboard, wherever the focus is.
func (b *Chromium) Press(keys string) {
	b.t.Helper()
	var strokes []message
	for _, key := range keys {
		strokes = append(strokes, message{"type": "keyDown", "value": string(key)}, message{"type": "keyUp", "value": string(key)})
	}
	b.do("/actions", message{"actions": []message{{"type": "key", "id": "keyboard", "actions": strokes}}}, nil)
}

func (b *Chromium) devtools(command string, params message) {
	b.t.Helper()
	b.do("/goog/cdp/execute", message{"cmd": command, "params": params}, nil)
}

// Emulate sets the size of the window, and the system's colour scheme to "light" or "dark".
func (b *Chromium) Emulate(width, height int, scheme string) {
	b.t.Helper()
	b.devtools("Emulation.setDeviceMetricsOverride", message{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
	b.devtools("Emulation.setEmulatedMedia", message{"features": []message{{"name": "prefers-color-scheme", "value": scheme}}})
}

// Errors returns the scripts' errors and the breaches of security policies since the last call.
func (b *Chromium) Errors() []string {
	b.t.Helper()
	var entries []struct{ Level, Source, Message string }
	b.do("/se/log", message{"type": "browser"}, &entries)
	var errors []string
	for _, e := range entries {
		if e.Level == "SEVERE" && e.Source != "network" {
			errors = append(errors, e.Message)
		}
	}
	return errors
}
