package dashboard

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/server"
)

const (
	loginLasts     = 12 * time.Hour
	logoutPatience = 2 * time.Second
	// maxToken leaves room for a name in the 4,096 bytes that browsers allow a cookie.
	maxToken = 4000
	maxForm  = 64 << 10
)

// cookie describes the login cookie. It holds the token itself, so that any
// receiver can check it, and losing Redis logs nobody out. It is Lax, so that
// a link from a commit status arrives logged in.
func cookie(r *http.Request) *http.Cookie {
	c := &http.Cookie{Name: "__Host-pushboat", Path: "/", HttpOnly: true, Secure: true, SameSite: http.SameSiteLaxMode}
	if server.Loopback(r.Host) && r.TLS == nil && r.Header.Get("X-Forwarded-Proto") != "https" {
		// Browsers share cookies between ports, where other installations may be forwarded.
		_, port, _ := net.SplitHostPort(r.Host)
		c.Name, c.Secure = "pushboat-"+port, false
	}
	return c
}

// loginCookie describes a second cookie, whose random value tells one login from another with the same token.
func loginCookie(r *http.Request) *http.Cookie {
	c := cookie(r)
	c.Name += "-login"
	return c
}

// loginOf names the browser's login, and gives nothing away. It is empty for a request without the token's cookie.
func loginOf(r *http.Request) string {
	token, err := r.Cookie(cookie(r).Name)
	if err != nil {
		return ""
	}
	id := ""
	if c, err := r.Cookie(loginCookie(r).Name); err == nil {
		id = c.Value
	}
	return model.Hash("login", token.Value, id)
}

// endLogin ends the streams of the browser's login, on every receiver. Each stream holds the cookie that it was opened with.
// If this fails, the script of each page still notices the logout.
func (d *dashboard) endLogin(r *http.Request) {
	login := loginOf(r)
	if login == "" {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), logoutPatience)
	defer cancel()
	// Strangers must not be able to write to Redis.
	if who, err := d.Admit(r.WithContext(ctx), tokenOf(r)); err != nil || !who.LoggedIn {
		return
	}
	if err := d.Store.NoteLogout(ctx, login); err != nil {
		d.Log.Warn("cannot end the live pages of a login", "error", err)
	}
}

func tokenOf(r *http.Request) string {
	if token := server.BearerToken(r); token != "" {
		return token
	}
	c, err := r.Cookie(cookie(r).Name)
	if err != nil {
		return ""
	}
	token, _ := url.QueryUnescape(c.Value) // a damaged cookie is no login
	return token
}

func clearCookie(w http.ResponseWriter, r *http.Request) {
	for _, c := range []*http.Cookie{cookie(r), loginCookie(r)} {
		c.MaxAge = -1
		http.SetCookie(w, c)
	}
}

// admit finds out who asks, and that a form they send is one that they were given.
func (d *dashboard) admit(r *http.Request) (*visit, error) {
	v := &visit{ctx: r.Context(), request: r, query: r.URL.Query(), token: tokenOf(r)}
	var err error
	if v.Caller, err = d.Admit(r, v.token); err != nil {
		return nil, err
	}
	if r.Method == http.MethodPost {
		if err := readForm(r); err != nil {
			return nil, err
		}
		if !hmac.Equal([]byte(r.PostForm.Get("csrf")), []byte(v.CSRF())) {
			return nil, refuse(http.StatusForbidden, "this form is from another login: go back, reload the page and try again")
		}
	}
	return v, nil
}

// CSRF is a form field that only the holder of the token can know.
func (v *visit) CSRF() string {
	mac := hmac.New(sha256.New, []byte(v.token))
	mac.Write([]byte("pushboat form"))
	return hex.EncodeToString(mac.Sum(nil))
}

func readForm(r *http.Request) error {
	if http.NewCrossOriginProtection().Check(r) != nil {
		return refuse(http.StatusForbidden, "cross-origin writes are refused")
	}
	r.Body = http.MaxBytesReader(nil, r.Body, maxForm)
	if r.ParseForm() != nil {
		return refuse(http.StatusBadRequest, fmt.Sprintf("the form cannot be read, or is over %d KiB", maxForm>>10))
	}
	return nil
}

type loginPage struct {
	Next, Problem string
	Kubernetes    bool
}

func (d *dashboard) showLogin(w http.ResponseWriter, code int, next, problem string) {
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	d.write(w, frame{page: page{Title: "Log in", template: "login", code: code, Data: loginPage{localPath(next), problem, d.Reviewer != nil}}})
}

// askForLogin shows the form in place of a page, whose address stays in the browser.
func (d *dashboard) askForLogin(w http.ResponseWriter, r *http.Request) {
	problem := ""
	if tokenOf(r) != "" {
		problem = "Your token has expired or was revoked. Log in again."
		clearCookie(w, r)
	}
	d.showLogin(w, http.StatusUnauthorized, r.URL.RequestURI(), problem)
}

func (d *dashboard) loginForm(w http.ResponseWriter, r *http.Request) {
	d.showLogin(w, http.StatusOK, r.URL.Query().Get("next"), "")
}

func (d *dashboard) login(w http.ResponseWriter, r *http.Request) {
	if err := readForm(r); err != nil {
		d.write(w, frame{page: d.problem(err)})
		return
	}
	next := r.PostForm.Get("next")
	token := strings.TrimSpace(r.PostForm.Get("token"))
	c := cookie(r)
	c.Value = url.QueryEscape(token)
	c.MaxAge = int(loginLasts.Seconds())
	if len(c.Value) > maxToken {
		d.showLogin(w, http.StatusBadRequest, next, fmt.Sprintf("That token is too long for a cookie, which holds %d bytes.", maxToken))
		return
	}
	if c.Secure && strings.HasPrefix(r.Header.Get("Origin"), "http://") {
		d.showLogin(w, http.StatusBadRequest, next, "Logging in needs HTTPS, or a loopback address such as that of kubectl port-forward.")
		return
	}
	who, err := d.Admit(r, token)
	switch {
	case errors.Is(err, server.ErrNoLogin):
		d.showLogin(w, http.StatusUnauthorized, next, "That token was not accepted.")
	case err != nil:
		d.write(w, frame{page: d.problem(err)})
	default:
		if who.LoggedIn {
			d.endLogin(r) // the one that this replaces
			id := loginCookie(r)
			id.Value, id.MaxAge = rand.Text(), c.MaxAge
			http.SetCookie(w, c)
			http.SetCookie(w, id)
		}
		// Not http.Redirect, whose cleaning of the path could bring a backslash to its front.
		w.Header().Set("Location", localPath(next))
		w.WriteHeader(http.StatusSeeOther)
	}
}

// logout needs no valid token, so that it also works while Kubernetes cannot be asked.
func (d *dashboard) logout(w http.ResponseWriter, r *http.Request) {
	if err := readForm(r); err != nil {
		d.write(w, frame{page: d.problem(err)})
		return
	}
	d.endLogin(r)
	clearCookie(w, r)
	http.Redirect(w, r, "/login", http.StatusSeeOther)
}

// session tells a page whether it is still logged in.
func (d *dashboard) session(w http.ResponseWriter, r *http.Request) {
	code := http.StatusNoContent
	if _, err := d.admit(r); err != nil {
		code = d.problem(err).code
	}
	w.WriteHeader(code)
}

// localPath returns next if it is a page of this server, and otherwise the overview.
func localPath(next string) string {
	u, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(u.Path, `\`) {
		return "/"
	}
	return u.RequestURI()
}
