// Package policy makes a gate from a YAML file, and keeps it in step with the
// file while the service runs. Use it when limits must change without a deploy,
// or be tried on an access log with "sluice replay".
//
//	trusted_proxies: [private]
//	rules:
//	  - name: api
//	    routes: [/api/*]
//	    limit: 100/1m
//	  - name: login
//	    routes: [POST /login]
//	    limit: 5 per 15 minutes
//	    key: [ip, {ignore_case: "json:email"}]
//	    refund: [2xx]
//	    ban: 1h
//
// A rule means the same as a [core.Rule], and its fields have the same names in
// snake case. Where a rule takes a function, the file names one from [Config].
// A service calls [Open]; a tool that lacks those functions calls [Read].
//
// docs/policy.md describes the format, and schema.json, beside this package's
// source, describes it to editors.
package policy
