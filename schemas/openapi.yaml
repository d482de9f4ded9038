openapi: 3.1.0
info: {title: PaddleCloud's own routes, version: v1, description: 'What paddlectl calls, beside the Kubernetes API.
    Times are seconds since the epoch. An unknown query parameter or field is refused.'}
security:
- token: []
paths:
  /paddle/v1/login:
    post:
      summary: Trade a password for a token that lasts 30 days
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [username, password]
              properties:
                username: {type: string}
                password: {type: string, format: password}
      responses:
        '201': {$ref: '#/components/responses/postLogin'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/logout:
    post:
      summary: Revoke the caller's token, which must have come from signing in
      responses:
        '200': {$ref: '#/components/responses/postLogout'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/sso:
    get:
      summary: Say whether single sign-on is on, and which flows the issuer offers
      security: []
      responses:
        '200': {$ref: '#/components/responses/getSso'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/sso/device:
    post:
      summary: Start the device flow
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
      responses:
        '200': {$ref: '#/components/responses/postSsoDevice'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/sso/authorize:
    post:
      summary: Start the code flow with PKCE, for a redirect to loopback
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [redirect_uri, state, code_challenge]
              properties:
                redirect_uri: {type: string, description: 'Such as http://127.0.0.1:8250/callback.'}
                state: {type: string, minLength: 16, maxLength: 256}
                code_challenge: {type: string, description: By the method S256.}
      responses:
        '200': {$ref: '#/components/responses/postSsoAuthorize'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/sso/token:
    post:
      summary: Trade the end of either flow, or a refresh token, for a token that lasts an hour
      description: Give device_code, or refresh_token, or code with code_verifier and redirect_uri. After the reason
        AuthorizationPending ask again, and after SlowDown add 5 seconds to the interval first. After AccessDenied, ExpiredToken,
        InvalidGrant or GroupsMissing the person must sign in again. After a 429, 502 or 503, keep the refresh token.
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                device_code: {type: string}
                code: {type: string}
                code_verifier: {type: string}
                redirect_uri: {type: string}
                refresh_token: {type: string}
      responses:
        '201': {$ref: '#/components/responses/postSsoToken'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/sso/revoke:
    post:
      summary: Revoke a refresh token at the issuer
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [refresh_token]
              properties:
                refresh_token: {type: string}
      responses:
        '200': {$ref: '#/components/responses/postSsoRevoke'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/me:
    get:
      summary: Describe the caller
      responses:
        '200':
          description: The account, its token, and this datacenter's name.
          content:
            application/json:
              schema:
                type: object
                required: [name, datacenter, hasPassword, token, roles]
                properties:
                  name: {type: string}
                  datacenter: {type: string}
                  simulatedNodes: {type: boolean, description: True on a sandbox whose nodes open no tunnels.}
                  local: {type: boolean, description: False for an SSO account and an oidc or cert identity.}
                  sso: {type: string, description: The oidc name of an SSO account; otherwise empty.}
                  notice: {type: string, description: Whom to ask for a namespace; empty for a user who has one.}
                  groups: {type: array, items: {type: string}, description: Those that the credential names.}
                  namespace: {type: string, description: The default one; empty if there is none.}
                  hasPassword: {type: boolean}
                  token:
                    type: object
                    required: [id, expires, login]
                    properties:
                      id: {type: string}
                      expires: {type: integer}
                      login: {type: boolean, description: Whether it came from signing in.}
                  roles:
                    type: array
                    items:
                      type: object
                      required: [role, namespace]
                      properties:
                        role: {type: string}
                        namespace: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/me/tokens:
    get:
      summary: List the caller's tokens that have not expired
      responses:
        '200': {$ref: '#/components/responses/tokens'}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Make a token. The caller's token must have come from signing in
      requestBody:
        description: With neither field, the token is for a kubeconfig, and at the limit it replaces the oldest such.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                seconds: {type: integer, minimum: 1, maximum: 31622400, default: 7776000}
                note: {type: string, maxLength: 195, description: 'It is stored after the prefix "own: ".'}
      responses:
        '201': {$ref: '#/components/responses/postLogin'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/me/tokens/{id}:
    parameters:
    - {$ref: '#/components/parameters/id'}
    delete:
      summary: Revoke one of the caller's tokens. The caller's token must have come from signing in
      responses:
        '200': {$ref: '#/components/responses/postLogout'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/me/password:
    put:
      summary: Change the caller's password, and revoke the other tokens that a password gave
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [new]
              properties:
                old: {type: string, format: password, description: Needed if the account has a password.}
                new: {type: string, format: password, minLength: 8, maxLength: 1024}
      responses:
        '200':
          description: How many tokens were revoked.
          content:
            application/json:
              schema:
                type: object
                required: [name, ended]
                properties:
                  name: {type: string}
                  ended: {type: integer}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/users:
    get:
      summary: List users
      responses:
        '200':
          description: Every user, by name.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [name, state, namespace, created, roles, tokens, password]
                      properties:
                        name: {type: string}
                        id: {type: string}
                        state:
                          enum: [active, disabled, removing]
                        namespace: {type: string, description: '"ready", or what stands in the way.'}
                        created: {type: integer}
                        roles:
                          type: array
                          items:
                            type: object
                            required: [role, namespace]
                            properties:
                              role: {type: string}
                              namespace: {type: string}
                        tokens: {type: integer, description: How many have not expired.}
                        password: {type: boolean, description: Whether one is set.}
                        email: {type: string, description: Empty if there is none.}
                        sso: {type: string, description: The oidc name of an SSO account; empty for a local one.}
                        groups: {type: array, items: {type: string}, description: An SSO account's latest groups.}
                        allowed: {type: boolean, description: False for an SSO account in no allowed group.}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Add a user, wait for their namespace, and make their first token
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string}
                password: {type: string, format: password, description: Empty means not given.}
                seconds: {type: integer, minimum: 1, maximum: 31622400, default: 7776000}
      responses:
        '201': {$ref: '#/components/responses/postLogin'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/users/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    - {$ref: '#/components/parameters/accountId'}
    patch:
      summary: Disable or enable a user, or set their password or address
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                state:
                  enum: [active, disabled]
                email: {type: string, description: Empty removes it.}
                password: {type: string, format: password, description: Empty means not given.}
      responses:
        '200':
          description: The changed user.
          content:
            application/json:
              schema:
                type: object
                required: [name, state, namespace, created, roles, tokens, password]
                properties:
                  name: {type: string}
                  id: {type: string}
                  state:
                    enum: [active, disabled, removing]
                  namespace: {type: string, description: '"ready", or what stands in the way.'}
                  created: {type: integer}
                  roles:
                    type: array
                    items:
                      type: object
                      required: [role, namespace]
                      properties:
                        role: {type: string}
                        namespace: {type: string}
                  tokens: {type: integer, description: How many have not expired.}
                  password: {type: boolean, description: Whether one is set.}
                  email: {type: string, description: Empty if there is none.}
                  sso: {type: string, description: The oidc name of an SSO account; empty for a local one.}
                  groups: {type: array, items: {type: string}, description: An SSO account's latest groups.}
                  allowed: {type: boolean, description: False for an SSO account in no allowed group.}
                  warnings: {type: array, items: {type: string}, description: About cases of tests.yaml.}
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Start to remove a user, with their namespace and policy lines
      responses:
        '202':
          description: The user is being removed.
          content:
            application/json:
              schema:
                type: object
                required: [name, state, namespace, created, roles, tokens, password]
                properties:
                  name: {type: string}
                  id: {type: string}
                  state:
                    enum: [active, disabled, removing]
                  namespace: {type: string, description: '"ready", or what stands in the way.'}
                  created: {type: integer}
                  roles:
                    type: array
                    items:
                      type: object
                      required: [role, namespace]
                      properties:
                        role: {type: string}
                        namespace: {type: string}
                  tokens: {type: integer, description: How many have not expired.}
                  password: {type: boolean, description: Whether one is set.}
                  email: {type: string, description: Empty if there is none.}
                  sso: {type: string, description: The oidc name of an SSO account; empty for a local one.}
                  groups: {type: array, items: {type: string}, description: An SSO account's latest groups.}
                  allowed: {type: boolean, description: False for an SSO account in no allowed group.}
                  warnings: {type: array, items: {type: string}, description: About cases of tests.yaml.}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/invitations:
    post:
      summary: Add a user with no token, and make a link at which they choose their password
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string}
                email: {type: string, description: Where the link and later resets are mailed.}
      responses:
        '201': {$ref: '#/components/responses/PasswordLink'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/users/{name}/password-link:
    parameters:
    - {$ref: '#/components/parameters/name'}
    - {$ref: '#/components/parameters/accountId'}
    post:
      summary: Make a link at which a user chooses a new password, and end their earlier links
      responses:
        '201': {$ref: '#/components/responses/PasswordLink'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/users/{name}/tokens:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      summary: List a user's tokens
      responses:
        '200': {$ref: '#/components/responses/tokens'}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Make a token for a user
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                seconds: {type: integer, minimum: 1, maximum: 31622400, default: 7776000}
                note: {type: string, maxLength: 200}
      responses:
        '201': {$ref: '#/components/responses/postLogin'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/users/{name}/tokens/{id}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    - {$ref: '#/components/parameters/id'}
    delete:
      summary: Revoke a user's token
      responses:
        '200': {$ref: '#/components/responses/postLogout'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/teams:
    get:
      summary: List teams
      responses:
        '200':
          description: Every team, by name.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [name, state, namespace, created, members]
                      properties:
                        name: {type: string}
                        id: {type: string}
                        state:
                          enum: [active, disabled, removing]
                        namespace: {type: string, description: '"ready", or what stands in the way.'}
                        created: {type: integer}
                        members:
                          type: array
                          items:
                            type: object
                            required: [name, role]
                            properties:
                              name: {type: string}
                              role: {type: string}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Add a team, and wait for its namespace
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string}
      responses:
        '201':
          description: The team is ready.
          content:
            application/json:
              schema:
                type: object
                required: [name, warnings]
                properties:
                  name: {type: string}
                  warnings:
                    type: array
                    items: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/teams/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    - {$ref: '#/components/parameters/accountId'}
    delete:
      summary: Start to remove a team, with its namespace and policy lines
      responses:
        '202':
          description: The team is being removed.
          content:
            application/json:
              schema:
                type: object
                required: [name, state, namespace, created, members]
                properties:
                  name: {type: string}
                  id: {type: string}
                  state:
                    enum: [active, disabled, removing]
                  namespace: {type: string, description: '"ready", or what stands in the way.'}
                  created: {type: integer}
                  members:
                    type: array
                    items:
                      type: object
                      required: [name, role]
                      properties:
                        name: {type: string}
                        role: {type: string}
                  warnings: {type: array, items: {type: string}, description: About cases of tests.yaml.}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/teams/{name}/members:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      summary: List a team's members
      responses:
        '200':
          description: One item for each role of each member.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [name, role]
                      properties:
                        name: {type: string}
                        role: {type: string}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Give a user or a group a role in a team. One shipped role replaces another
      parameters:
      - {$ref: '#/components/parameters/accountId'}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string, description: 'An account, an external user or a group, as the policy spells it.'}
                role: {type: string, default: 'role:member'}
      responses:
        '200':
          description: The change is in force.
          content:
            application/json:
              schema:
                type: object
                required: [name, role, warnings]
                properties:
                  name: {type: string}
                  role: {type: string}
                  warnings: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Take a member out of a team
      parameters:
      - {$ref: '#/components/parameters/accountId'}
      - {name: member, in: query, required: true, schema: {type: string}}
      - {name: role, in: query, description: Take away only this role., schema: {type: string}}
      responses:
        '200':
          description: The roles that were taken away.
          content:
            application/json:
              schema:
                type: object
                required: [name, roles, warnings]
                properties:
                  name: {type: string}
                  roles: {type: array, items: {type: string}}
                  warnings: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/quotas/{name}:
    parameters:
    - {$ref: '#/components/parameters/name'}
    get:
      summary: Read the quota of a user or a team
      responses:
        '200': {$ref: '#/components/responses/quota'}
        default: {$ref: '#/components/responses/Status'}
    patch:
      summary: Set some keys of a quota in limits.yaml. A null returns a key to the default
      parameters:
      - {$ref: '#/components/parameters/accountId'}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                cpu: {type: [string, number, 'null']}
                memory: {type: [string, number, 'null']}
                gpus: {type: [integer, 'null']}
                resources:
                  description: Caps on other resources, which are set name by name. A null for the whole removes them all.
                  type: [object, 'null']
                  additionalProperties: {type: [string, number, 'null']}
                storage: {type: [string, number, 'null']}
                pods: {type: [integer, 'null']}
                jobs: {type: [integer, 'null']}
                secrets: {type: [integer, 'null']}
                share:
                  description: The namespace's share, which is set key by key. A null for a mapping removes all of its keys.
                  type: [object, 'null']
                  additionalProperties: false
                  properties:
                    weight: {type: [number, 'null']}
                    guaranteed:
                      type: [object, 'null']
                      additionalProperties: false
                      properties:
                        cpu: {type: [string, number, 'null']}
                        memory: {type: [string, number, 'null']}
                        gpus: {type: [integer, 'null']}
                        resources:
                          type: [object, 'null']
                          additionalProperties: {type: [string, number, 'null']}
      responses:
        '200': {$ref: '#/components/responses/quota'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/sign-ups:
    get:
      summary: List the requests for an account that wait for an admin
      responses:
        '200':
          description: The requests, with the oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [id, name, email, expires]
                      properties:
                        id: {type: string}
                        name: {type: string}
                        email: {type: string}
                        expires: {type: integer}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/sign-ups/{id}:
    parameters:
    - {$ref: '#/components/parameters/id'}
    delete:
      summary: Decline a request. No mail is sent
      responses:
        '200':
          description: The name that it asked for.
          content:
            application/json:
              schema:
                type: object
                required: [name]
                properties:
                  name: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/sign-ups/{id}/approve:
    parameters:
    - {$ref: '#/components/parameters/id'}
    post:
      summary: Create the account, wait for its namespace, and mail its owner
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string, description: The name that the admin saw. A request that now asks for another is refused.}
      responses:
        '201':
          description: The account is ready.
          content:
            application/json:
              schema:
                type: object
                required: [name, warnings]
                properties:
                  name: {type: string}
                  warnings: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy:
    get:
      summary: Read the policy and the limits
      parameters:
      - name: revision
        in: query
        schema: {type: integer}
        description: The default is the one in force.
      responses:
        '200':
          description: One revision.
          content:
            application/json:
              schema:
                allOf:
                - type: object
                  required: [revision, author, time, note]
                  properties:
                    revision: {type: integer}
                    author: {type: string}
                    time: {type: integer}
                    note: {type: string}
                - type: object
                  required: [files, digests, fault]
                  properties:
                    files:
                      type: object
                      additionalProperties: false
                      properties:
                        policy.csv: {type: string}
                        limits.yaml: {type: string}
                        tests.yaml: {type: string}
                    digests:
                      type: object
                      additionalProperties: false
                      properties:
                        policy.csv: {type: string}
                        limits.yaml: {type: string}
                        tests.yaml: {type: string}
                    fault: {type: string, description: Why the stored policy is not in force; else empty.}
        default: {$ref: '#/components/responses/Status'}
    put:
      summary: Replace some of the policy's files. One that is not sent stays as it is
      parameters:
      - name: dryRun
        in: query
        schema: {type: string}
        description: With any value nothing is stored.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [files]
              properties:
                files:
                  type: object
                  additionalProperties: false
                  properties:
                    policy.csv: {type: string}
                    limits.yaml: {type: string}
                    tests.yaml: {type: string}
                bases:
                  type: object
                  description: For a file, the digest of the text that it started from. Any later change of that file gives a 409.
                ancestry:
                  type: object
                  description: >-
                    For a file with no base, where it came from. Such a file gives a 409 only if it would undo a change
                    that neither this nor the caller's last apply shows it to have taken in.
                  additionalProperties:
                    type: object
                    additionalProperties: false
                    properties:
                      copied:
                        type: object
                        description: The revision that the file was copied from, and its digest there.
                        required: [revision, digest]
                        properties:
                          revision: {type: integer}
                          digest: {type: string}
                      committed:
                        type: array
                        description: The first 12 hex digits of the SHA-256 of each text in the file's version history, newest first.
                        maxItems: 1000
                        items: {type: string}
                force: {type: boolean, description: Overwrite someone else's later change.}
                note: {type: string, maxLength: 200}
                minor: {type: boolean, description: Marks a change that pushes no other kind out of the history.}
      responses:
        '200': {$ref: '#/components/responses/putPolicy'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy/revisions:
    get:
      summary: List the kept revisions
      responses:
        '200':
          description: The oldest comes first.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [revision, author, time, note]
                      properties:
                        revision: {type: integer}
                        author: {type: string}
                        time: {type: integer}
                        note: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy/rollback:
    post:
      summary: Store an earlier revision's files as a new revision
      description: >-
        The lines of accounts that were removed since do not come back. A revision that has no tests
        leaves those in force, and must pass them.
      parameters:
      - name: dryRun
        in: query
        description: Show the result, and store nothing.
        schema:
          type: string
          enum: [All]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                revision: {type: integer, description: The default is the one before the latest.}
                base: {type: integer, description: Refuse unless this revision is still in force.}
      responses:
        '200': {$ref: '#/components/responses/putPolicy'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy/test:
    post:
      summary: Run the cases of tests.yaml against the policy in force, or a draft
      description: >-
        A failing case is a result here. On a route that changes the policy it is a 422 with the reason
        TestsFailed, and a cause for each case.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                files:
                  type: object
                  description: The draft. A file that it lacks is the one in force.
                  additionalProperties: false
                  properties:
                    policy.csv: {type: string}
                    limits.yaml: {type: string}
                    tests.yaml:
                      type: string
                      description: 'The cases, and then each job file below a line `--- # file: PATH`.'
      responses:
        '200':
          description: A result for each case, in the file's order.
          content:
            application/json:
              schema:
                type: object
                required: [results, passed, failed]
                properties:
                  passed: {type: integer}
                  failed: {type: integer}
                  results:
                    type: array
                    items:
                      type: object
                      required: [line, case, passed, outcome, warnings]
                      properties:
                        line: {type: integer}
                        case: {type: string, description: What the case expects.}
                        passed: {type: boolean}
                        outcome: {type: string, description: 'What happened, and why.'}
                        warnings: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy/check:
    get:
      summary: Ask whether a user may do something
      parameters:
      - name: user
        in: query
        required: true
        schema: {type: string}
      - {name: groups, in: query, schema: {type: string}, description: "An outside user's, between commas."}
      - name: verb
        in: query
        required: true
        schema: {type: string}
      - name: resource
        in: query
        required: true
        schema: {type: string}
      - name: namespace
        in: query
        schema: {type: string}
        description: The default is the user's own.
      responses:
        '200':
          description: The answer, and the rule that gave it.
          content:
            application/json:
              schema:
                type: object
                required: [user, verb, resource, namespace, allowed, rule, reason]
                properties:
                  user: {type: string}
                  verb: {type: string}
                  resource: {type: string}
                  namespace: {type: string}
                  allowed: {type: boolean}
                  rule: {type: string}
                  reason: {type: string}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Ask a draft whether a user may do something
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [user, verb, resource]
              properties:
                user: {type: string}
                groups: {type: string}
                verb: {type: string}
                resource: {type: string}
                namespace: {type: string}
                files:
                  type: object
                  description: A draft's texts by file name. A file that is left out is the one in force.
                  additionalProperties: {type: string}
      responses:
        '200':
          description: The answer, and the rule that gave it.
          content:
            application/json:
              schema:
                type: object
                required: [user, verb, resource, namespace, allowed, rule, reason]
                properties:
                  user: {type: string}
                  verb: {type: string}
                  resource: {type: string}
                  namespace: {type: string}
                  allowed: {type: boolean}
                  rule: {type: string}
                  reason: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy/who-can:
    post:
      summary: List who may do something, by the policy in force or by a draft
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [verb, resource]
              properties:
                verb: {type: string}
                resource: {type: string}
                namespace: {type: string, description: The default is every namespace.}
                files:
                  type: object
                  description: A draft's texts by file name. A file that is left out is the one in force.
                  additionalProperties: {type: string}
      responses:
        '200':
          description: An item for each subject and deciding line. The namespace `*` is all but those in `excluded`.
          content:
            application/json:
              schema:
                type: object
                required: [items, warnings]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [name, kind, state, namespaces, excluded, rule, grant]
                      properties:
                        name: {type: string}
                        kind: {enum: [user, group, external, everyone]}
                        state: {enum: ['', disabled, missing]}
                        namespaces: {type: array, items: {type: string}}
                        excluded: {type: array, items: {type: string}}
                        rule: {type: string}
                        grant: {type: string}
                  warnings: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy/effect:
    post:
      summary: Say what would change if a draft were put in force
      description: Only the jobs and quotas that the caller may list are checked, and a warning names the rest.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [files]
              properties:
                files:
                  type: object
                  description: A draft's texts by file name. A file that is left out is the one in force.
                  additionalProperties: {type: string}
      responses:
        '200':
          description: The namespace `*` is all but those in `excluded`, and `_own` is each subject's own.
          content:
            application/json:
              schema:
                type: object
                required: [access, jobs, quotas, warnings]
                properties:
                  access:
                    type: array
                    items:
                      type: object
                      required: [change, subjects, verbs, resources, namespaces, excluded]
                      properties:
                        change: {enum: [gains, loses, is denied, is no longer denied]}
                        subjects:
                          type: array
                          items:
                            type: object
                            required: [name, kind, state]
                            properties:
                              name: {type: string}
                              kind: {enum: [user, group, external, everyone]}
                              state: {enum: ['', disabled, missing]}
                        verbs: {type: array, items: {type: string}}
                        resources: {type: array, items: {type: string}}
                        namespaces: {type: array, items: {type: string}}
                        excluded: {type: array, items: {type: string}}
                  jobs:
                    type: array
                    items:
                      type: object
                      required: [namespace, name, phase, action, field, message]
                      properties:
                        namespace: {type: string}
                        name: {type: string}
                        phase: {type: string}
                        action: {enum: [deny, warn]}
                        field: {type: string}
                        message: {type: string}
                  quotas:
                    type: array
                    items:
                      type: object
                      required: [namespace, resource, used, allowed]
                      properties:
                        namespace: {type: string}
                        resource: {type: string}
                        used: {type: string}
                        allowed: {type: string}
                  warnings: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/queue:
    get:
      summary: The waiting jobs and the shares of every namespace that the caller may see
      description: Shows the namespaces in which the caller has `list` on both trainingjobs and resourcequotas.
      responses:
        '200': {$ref: '#/components/responses/Queue'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/queue:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: The namespace's waiting jobs in order, and its share against its use
      description: Needs `list` on both trainingjobs and resourcequotas in the namespace.
      responses:
        '200': {$ref: '#/components/responses/Queue'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/sweeps/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      summary: A sweep's trials, with their parameters and last metrics
      description: Needs `list` on trainingjobs in the namespace, and for the metrics `list` and `get` on its files.
      responses:
        '200':
          description: The newest trial for each set of parameters, the oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [trials, warnings]
                properties:
                  trials:
                    type: array
                    items:
                      type: object
                      required: [name, phase, parameters, metrics]
                      properties:
                        name: {type: string}
                        phase: {type: string}
                        parameters: {type: object, additionalProperties: {type: string}}
                        metrics:
                          type: object
                          additionalProperties:
                            oneOf: [{type: number}, {enum: [NaN, Infinity, -Infinity]}]
                  warnings:
                    description: Why some metrics are left out.
                    type: array
                    items: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/job-defaults:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: What the admin gives the namespace's jobs by default
      description: Needs `create` on trainingjobs in the namespace.
      responses:
        '200':
          description: The defaults.
          content:
            application/json:
              schema:
                type: object
                required: [image]
                properties:
                  image: {type: string, description: It is empty if the admin has set no job.defaultImage.}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/nodes:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: The kinds of node that the namespace's jobs can use
      description: Needs `list` on resourcequotas in the namespace.
      responses:
        '200':
          description: The nodes that are ready. No node, pod or job is named.
          content:
            application/json:
              schema:
                type: object
                required: [kinds, selectors, updated, stale]
                properties:
                  kinds:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [count, total, free, labels, taints]
                      properties:
                        count: {type: integer}
                        total:
                          description: Sums over the nodes of `millicores`, `memory` in bytes, and each device.
                          type: object
                          additionalProperties: {type: integer}
                        free:
                          description: The part of `total` that no pod holds.
                          type: object
                          additionalProperties: {type: integer}
                        labels:
                          description: Only the labels that a job may select.
                          type: object
                          additionalProperties: {type: string}
                        taints:
                          description: The keys that a job must tolerate by itself.
                          type: array
                          items: {type: string}
                  selectors:
                    description: The patterns that a job's nodeSelector must match.
                    type: array
                    items: {type: string}
                  updated: {type: integer, description: When the controller wrote the figures.}
                  stale: {type: boolean, description: The controller has stopped keeping them current.}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/registries:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: List registry credentials
      responses:
        '200':
          description: No username or password is given.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, server, updated, by]
                      properties:
                        name: {type: string}
                        server: {type: string}
                        updated: {type: integer}
                        by: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/registries/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    put:
      summary: Store or replace registry credentials
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [server, username, password]
              properties:
                server: {type: string}
                username: {type: string}
                password: {type: string, format: password}
      responses:
        '200': {$ref: '#/components/responses/putRegistries'}
        '201': {$ref: '#/components/responses/putRegistries'}
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Delete registry credentials
      responses:
        '200': {$ref: '#/components/responses/deleteRegistries'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/job-secrets:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: List job secrets
      responses:
        '200':
          description: No value is given.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, keys, updated, by]
                      properties:
                        name: {type: string}
                        keys:
                          type: array
                          items: {type: string}
                        updated: {type: integer}
                        by: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/job-secrets/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    put:
      summary: Store a job secret, or replace all of its values
      requestBody: {$ref: '#/components/requestBodies/SecretValues'}
      responses:
        '200': {$ref: '#/components/responses/putRegistries'}
        '201': {$ref: '#/components/responses/putRegistries'}
        default: {$ref: '#/components/responses/Status'}
    patch:
      summary: Add or change some keys of a job secret, and keep the others
      requestBody: {$ref: '#/components/requestBodies/SecretValues'}
      responses:
        '200': {$ref: '#/components/responses/putRegistries'}
        '201': {$ref: '#/components/responses/putRegistries'}
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Delete a job secret
      responses:
        '200': {$ref: '#/components/responses/deleteRegistries'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/jobs:
    post:
      summary: Create the TrainingJobs in a file
      description: All are checked before any is created. Each cause of a refusal has the `line` and `column` of
        its fault. Needs `create` on trainingjobs in each job's namespace.
      parameters:
      - name: namespace
        in: query
        description: For the jobs that name none. The default is the caller's own.
        schema: {type: string}
      - name: workspaces
        in: query
        description: Look for each job's workspace in storage. One that the job could not enter is a warning,
          or with `require` a refusal.
        schema:
          enum: [warn, require]
      - name: dryRun
        in: query
        description: Check the jobs, and create none.
        schema:
          type: string
          enum: [All]
      requestBody:
        required: true
        description: 'TrainingJobs, as several documents or as the items of a `kind: List`.'
        content:
          application/yaml:
            schema: {type: string}
          application/json:
            schema: {type: object}
      responses:
        '201':
          description: The jobs as stored, in the order of the file.
          content:
            application/json:
              schema:
                type: object
                required: [items, warnings]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [apiVersion, kind, metadata, spec]
                  warnings:
                    type: array
                    items:
                      type: object
                      required: [reason, message]
                      properties:
                        reason: {type: string}
                        message: {type: string}
                        field: {type: string}
                        line: {type: integer}
                        column: {type: integer}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: List a path
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/depth'}
      responses:
        '200': {$ref: '#/components/responses/getFiles'}
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Remove a path
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/recursive'}
      responses:
        '200': {$ref: '#/components/responses/deleteFiles'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/usage:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: Count the bytes in use
      responses:
        '200': {$ref: '#/components/responses/getFilesUsage'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/content:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: Download one file as it is
      parameters:
      - {$ref: '#/components/parameters/path'}
      responses:
        '200': {$ref: '#/components/responses/getFilesContent'}
        '206': {$ref: '#/components/responses/getFilesContent206'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/read:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      summary: Download files with their checksums
      requestBody: {$ref: '#/components/requestBodies/postFilesRead'}
      responses:
        '200': {$ref: '#/components/responses/postFilesRead'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/checksums:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      summary: Get checksums
      requestBody: {$ref: '#/components/requestBodies/postFilesRead'}
      responses:
        '200': {$ref: '#/components/responses/postFilesChecksums'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/batch:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      summary: Upload small files and folders
      description: The body is a line with a JSON list of path, size, sha256 and executable, and then the files'
        bytes in that order. An item with no size is a folder or, with `link`, a symbolic link. A link must be
        relative and stay inside the top folder.
      requestBody: {$ref: '#/components/requestBodies/postFilesBatch'}
      responses:
        '200': {$ref: '#/components/responses/postFilesBatch'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/upload:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      summary: Start or resume a large upload
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/size'}
      - {$ref: '#/components/parameters/replace'}
      responses:
        '200': {$ref: '#/components/responses/postFilesUpload'}
        default: {$ref: '#/components/responses/Status'}
    put:
      summary: Send a piece of a large upload
      description: The body is the piece, then the 32 bytes of its SHA-256.
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/size'}
      - {$ref: '#/components/parameters/replace'}
      - {$ref: '#/components/parameters/offset'}
      - {$ref: '#/components/parameters/version'}
      - {$ref: '#/components/parameters/executable'}
      requestBody: {$ref: '#/components/requestBodies/postFilesBatch'}
      responses:
        '200': {$ref: '#/components/responses/putFilesUpload'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/folder:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      summary: Make a folder and those above it
      parameters:
      - {$ref: '#/components/parameters/path'}
      responses:
        '200': {$ref: '#/components/responses/postFilesFolder'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/move:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      summary: Rename a path
      requestBody: {$ref: '#/components/requestBodies/postFilesMove'}
      responses:
        '200': {$ref: '#/components/responses/postFilesMove'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/copy:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      summary: Copy a folder to a new one, whole or not at all
      requestBody: {$ref: '#/components/requestBodies/postFilesMove'}
      responses:
        '200': {$ref: '#/components/responses/postFilesBatch'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/remove:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      summary: Remove the files that have not changed, and the folders that are empty
      requestBody: {$ref: '#/components/requestBodies/postFilesRemove'}
      responses:
        '200': {$ref: '#/components/responses/postFilesRemove'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/snapshots:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    post:
      summary: Store a snapshot's manifest
      description: The body is the manifest. Upload the contents that the answer lists as missing, and then send
        the manifest again. The snapshot is complete once none is missing.
      requestBody: {$ref: '#/components/requestBodies/postFilesBatch'}
      responses:
        '200':
          description: The snapshot's ID, and the SHA-256 of each content that is not stored.
          content:
            application/json:
              schema:
                type: object
                required: [id, missing]
                additionalProperties: false
                properties:
                  id: {type: string}
                  missing: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/snapshots/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    get:
      summary: Read a snapshot's manifest
      responses:
        '200':
          description: An entry is a file if it has sha256, a symbolic link if it has link, or else a folder.
          content:
            application/json:
              schema:
                type: object
                required: [format, entries]
                properties:
                  format: {const: 1}
                  entries:
                    type: array
                    items:
                      type: object
                      required: [path]
                      additionalProperties: false
                      properties:
                        path: {type: string}
                        sha256: {type: string}
                        size: {type: integer}
                        executable: {type: boolean}
                        link: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/snapshots/{name}/batch:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      summary: Upload small contents of a snapshot
      description: The body is as for files/batch. Each item is a file whose path is its SHA-256.
      requestBody: {$ref: '#/components/requestBodies/postFilesBatch'}
      responses:
        '200': {$ref: '#/components/responses/postFilesBatch'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/snapshots/{name}/upload:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      summary: Start or resume the upload of a large content, whose path is its SHA-256
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/size'}
      responses:
        '200': {$ref: '#/components/responses/postFilesUpload'}
        default: {$ref: '#/components/responses/Status'}
    put:
      summary: Send a piece of a large content
      description: The body is the piece, then the 32 bytes of its SHA-256.
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/size'}
      - {$ref: '#/components/parameters/offset'}
      - {$ref: '#/components/parameters/version'}
      - {$ref: '#/components/parameters/executable'}
      requestBody: {$ref: '#/components/requestBodies/postFilesBatch'}
      responses:
        '200': {$ref: '#/components/responses/putFilesUpload'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/snapshots/{name}/copy:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - {$ref: '#/components/parameters/name'}
    post:
      summary: Copy a snapshot to a new folder in the home, whole or not at all
      parameters:
      - {$ref: '#/components/parameters/path'}
      responses:
        '200': {$ref: '#/components/responses/postFilesBatch'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files:
    get:
      summary: List a path
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/depth'}
      responses:
        '200': {$ref: '#/components/responses/getFiles'}
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Remove a path
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/recursive'}
      responses:
        '200': {$ref: '#/components/responses/deleteFiles'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/usage:
    get:
      summary: Count the bytes in use
      responses:
        '200': {$ref: '#/components/responses/getFilesUsage'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/content:
    get:
      summary: Download one file as it is
      parameters:
      - {$ref: '#/components/parameters/path'}
      responses:
        '200': {$ref: '#/components/responses/getFilesContent'}
        '206': {$ref: '#/components/responses/getFilesContent206'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/read:
    post:
      summary: Download files with their checksums
      requestBody: {$ref: '#/components/requestBodies/postFilesRead'}
      responses:
        '200': {$ref: '#/components/responses/postFilesRead'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/checksums:
    post:
      summary: Get checksums
      requestBody: {$ref: '#/components/requestBodies/postFilesRead'}
      responses:
        '200': {$ref: '#/components/responses/postFilesChecksums'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/batch:
    post:
      summary: Upload small files and folders
      description: The body is a line with a JSON list of path, size, sha256 and executable, and then the files'
        bytes in that order. An item with no size is a folder or, with `link`, a symbolic link. A link must be
        relative and stay inside the top folder.
      requestBody: {$ref: '#/components/requestBodies/postFilesBatch'}
      responses:
        '200': {$ref: '#/components/responses/postFilesBatch'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/upload:
    post:
      summary: Start or resume a large upload
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/size'}
      - {$ref: '#/components/parameters/replace'}
      responses:
        '200': {$ref: '#/components/responses/postFilesUpload'}
        default: {$ref: '#/components/responses/Status'}
    put:
      summary: Send a piece of a large upload
      description: The body is the piece, then the 32 bytes of its SHA-256.
      parameters:
      - {$ref: '#/components/parameters/path'}
      - {$ref: '#/components/parameters/size'}
      - {$ref: '#/components/parameters/replace'}
      - {$ref: '#/components/parameters/offset'}
      - {$ref: '#/components/parameters/version'}
      - {$ref: '#/components/parameters/executable'}
      requestBody: {$ref: '#/components/requestBodies/postFilesBatch'}
      responses:
        '200': {$ref: '#/components/responses/putFilesUpload'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/folder:
    post:
      summary: Make a folder and those above it
      parameters:
      - {$ref: '#/components/parameters/path'}
      responses:
        '200': {$ref: '#/components/responses/postFilesFolder'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/move:
    post:
      summary: Rename a path
      requestBody: {$ref: '#/components/requestBodies/postFilesMove'}
      responses:
        '200': {$ref: '#/components/responses/postFilesMove'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/copy:
    post:
      summary: Copy a folder to a new one, whole or not at all
      requestBody: {$ref: '#/components/requestBodies/postFilesMove'}
      responses:
        '200': {$ref: '#/components/responses/postFilesBatch'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/remove:
    post:
      summary: Remove the files that have not changed, and the folders that are empty
      requestBody: {$ref: '#/components/requestBodies/postFilesRemove'}
      responses:
        '200': {$ref: '#/components/responses/postFilesRemove'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/links:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: List published links
      responses:
        '200':
          description: Those that have not expired.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [id, path, maker, created, expires, active]
                      properties:
                        id: {type: string}
                        path: {type: string}
                        maker: {type: string}
                        created: {type: integer, minimum: 0}
                        expires: {type: integer, minimum: 0}
                        active: {type: boolean}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Publish a file
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [path]
              properties:
                path: {type: string}
                seconds: {type: integer, minimum: 1, maximum: 7776000, default: 604800}
      responses:
        '201':
          description: The link. `target` holds its key, and is shown only here.
          content:
            application/json:
              schema:
                type: object
                required: [id, path, maker, created, expires, active, target]
                properties:
                  id: {type: string}
                  path: {type: string}
                  maker: {type: string}
                  created: {type: integer, minimum: 0}
                  expires: {type: integer, minimum: 0}
                  active: {type: boolean}
                  target: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/links/{name}:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    - name: name
      in: path
      required: true
      schema: {type: string}
      description: The link's id.
    delete:
      summary: Revoke a link
      responses:
        '200':
          description: It is revoked.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/shared:
    get:
      summary: Download a published file
      parameters:
      - name: key
        in: query
        required: true
        schema: {type: string}
      responses:
        '200': {$ref: '#/components/responses/getFilesContent'}
        '206': {$ref: '#/components/responses/getFilesContent206'}
        default: {$ref: '#/components/responses/Status'}
      security: []
  /paddle/v1/namespaces/{namespace}/usage:
    parameters:
    - {$ref: '#/components/parameters/namespace'}
    get:
      summary: One namespace's CPU-hours and GPU-hours by period
      description: >-
        As /paddle/v1/usage, from the day on which the account was created. Needs `list` on resourcequotas in the namespace.
      parameters:
      - {$ref: '#/components/parameters/usageFrom'}
      - {$ref: '#/components/parameters/usageTo'}
      - {$ref: '#/components/parameters/usageBy'}
      responses:
        '200': {$ref: '#/components/responses/UsageReport'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/usage:
    get:
      summary: CPU-hours and GPU-hours by namespace and period
      description: Running pods are counted up to now. Days are in UTC. Needs `get` on usage in `_cluster`.
      parameters:
      - {$ref: '#/components/parameters/usageFrom'}
      - {$ref: '#/components/parameters/usageTo'}
      - {$ref: '#/components/parameters/usageBy'}
      - name: namespace
        in: query
        description: Only this one. It need not exist any more.
        schema: {type: string}
      responses:
        '200': {$ref: '#/components/responses/UsageReport'}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/usage/now:
    get:
      summary: What each job's pods hold now
      description: Needs `get` on usage in `_cluster`.
      responses:
        '200':
          description: A row for each job that has a pod on a node.
          content:
            application/json:
              schema:
                type: object
                required: [items, warnings]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [namespace, job, pods, millicores, memory, gpus, resources]
                      properties:
                        namespace: {type: string}
                        job: {type: string}
                        pods: {type: integer}
                        millicores: {type: integer}
                        memory: {type: integer, description: In bytes.}
                        gpus: {type: integer}
                        resources:
                          description: The other resources by name, in bytes or counts.
                          type: object
                          additionalProperties: {type: integer}
                  warnings:
                    type: array
                    items: {type: string}
        default: {$ref: '#/components/responses/Status'}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    usageFrom:
      name: from
      in: query
      description: The first day. The default is the first of the last day's month.
      schema: {type: string, format: date}
    usageTo:
      name: to
      in: query
      description: The last day. The default is today.
      schema: {type: string, format: date}
    usageBy:
      name: by
      in: query
      schema:
        type: string
        enum: [day, month, year, total]
        default: total
    id: {name: id, in: path, required: true, schema: {type: string}}
    name:
      name: name
      in: path
      required: true
      schema: {type: string}
    namespace:
      name: namespace
      in: path
      required: true
      schema: {type: string}
    path:
      name: path
      in: query
      required: false
      schema: {type: string}
      description: Relative to the top folder, which is the default.
    depth:
      name: depth
      in: query
      required: false
      schema:
        enum: ['0', '1', all]
        default: '1'
    recursive:
      name: recursive
      in: query
      required: false
      schema: {type: boolean}
    size:
      name: size
      in: query
      required: true
      schema: {type: integer, minimum: 0}
      description: The whole file's length.
    offset:
      name: offset
      in: query
      required: true
      schema: {type: integer, minimum: 0}
      description: 0, or the length already held.
    version:
      name: version
      in: query
      required: true
      schema: {type: string}
    executable:
      name: executable
      in: query
      required: false
      schema: {type: boolean}
    accountId:
      name: id
      in: query
      required: false
      schema: {type: string}
      description: The `id` from a listing. A later account of the same name is then left alone, with a 409.
    replace:
      name: replace
      in: query
      required: false
      schema: {type: boolean, default: true}
      description: With false, a name that is taken is refused with 409 and the reason AlreadyExists.
  requestBodies:
    SecretValues:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [values]
            properties:
              values:
                type: object
                minProperties: 1
                maxProperties: 200
                additionalProperties: {type: string}
    postFilesRemove:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [files]
            properties:
              files:
                type: array
                minItems: 1
                maxItems: 1000
                items:
                  type: object
                  required: [path]
                  properties:
                    path: {type: string}
                    version: {type: string, description: From a listing. An item with none is a folder.}
    postFilesRead:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [files]
            properties:
              files:
                type: array
                minItems: 1
                maxItems: 1000
                items:
                  type: object
                  required: [path]
                  properties:
                    path: {type: string}
                    offset: {type: integer, minimum: 0}
                    size: {type: integer, minimum: 0}
    postFilesBatch:
      required: true
      content:
        application/octet-stream: {}
    postFilesMove:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [path, to]
            properties:
              path: {type: string}
              to: {type: string}
  responses:
    UsageReport:
      description: A row for each period and namespace that held anything, in that order.
      content:
        application/json:
          schema:
            type: object
            required: [from, to, items, warnings]
            properties:
              from: {type: string, format: date}
              to: {type: string, format: date}
              items:
                type: array
                items:
                  type: object
                  required: [period, namespace, cpuHours, gpuHours, resourceHours]
                  properties:
                    period:
                      type: string
                      examples: ['2026-01-31', 2026-01, '2026', 2026-01-01/2026-01-31]
                    namespace: {type: string}
                    cpuHours: {type: number}
                    gpuHours: {type: number}
                    resourceHours:
                      description: The hours of each other resource, by name. Disk and huge pages are in GiB-hours.
                      type: object
                      additionalProperties: {type: number}
              warnings:
                description: Each way in which the figures may be short.
                type: array
                items: {type: string}
    Queue:
      description: >-
        The queue, with other namespaces only as totals. `needs`, `guaranteed` and `held` have `millicores`,
        `memory` in bytes, and other resources by name. An amount of 0 is left out.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [jobs, shares, others, updated, stale]
            properties:
              jobs:
                description: In the order of their turns. A very long queue lists fewer than `shares` count.
                type: array
                items:
                  type: object
                  additionalProperties: false
                  required: [namespace, name, ahead, priority, preemptible, since, needs, reason, message]
                  properties:
                    namespace: {type: string}
                    name: {type: string}
                    ahead:
                      description: How many jobs of any namespace go first. Null if the job waits for more than its turn.
                      type: [integer, 'null']
                    priority: {type: string}
                    preemptible: {type: boolean}
                    since: {type: integer, description: When the job began to wait.}
                    needs: {type: object, additionalProperties: {type: integer}}
                    reason: {type: string, description: As in the job's status.}
                    message: {type: string}
              shares:
                type: array
                items:
                  type: object
                  additionalProperties: false
                  required: [namespace, weight, share, use, recent, guaranteed, held, waiting]
                  properties:
                    namespace: {type: string}
                    weight: {type: number}
                    share: {type: number, description: 'The part of the cluster, from 0 to 1, that the weight entitles it to.'}
                    use: {type: number, description: The largest part that it holds of any one resource.}
                    recent: {type: number, description: A decaying average of `use`.}
                    guaranteed: {type: object, additionalProperties: {type: integer}}
                    held: {type: object, additionalProperties: {type: integer}}
                    waiting: {type: integer, description: How many of its jobs wait.}
              others:
                description: Sums over the namespaces that are not in `shares`.
                type: object
                additionalProperties: false
                required: [waiting, held]
                properties:
                  waiting: {type: integer}
                  held: {type: object, additionalProperties: {type: integer}}
              updated: {type: integer, description: When the controller wrote the figures.}
              stale: {type: boolean, description: The controller has stopped keeping them current.}
    tokens:
      description: The tokens, without their text.
      content:
        application/json:
          schema:
            type: object
            required: [items]
            properties:
              items:
                type: array
                items:
                  type: object
                  required: [id, created, expires, note]
                  properties:
                    id: {type: string}
                    created: {type: integer}
                    expires: {type: integer}
                    note: {type: string, maxLength: 200}
    quota:
      description: The values of this namespace that replace the default and the default.
      content:
        application/json:
          schema:
            type: object
            required: [name, own, default]
            properties:
              name: {type: string}
              own: {type: object}
              default: {type: object}
              warnings: {type: array, items: {type: string}}
    PasswordLink:
      description: The link. It works once, and is not shown again.
      content:
        application/json:
          schema:
            type: object
            required: [name, target, expires, mailed, warnings]
            properties:
              name: {type: string}
              target: {type: string, description: What follows the server's address.}
              expires: {type: integer}
              mailed: {type: string, description: 'The address that it was mailed to, or empty.'}
              warnings: {type: array, items: {type: string}}
    Status:
      description: A refusal, as a Kubernetes Status whose code is the HTTP code.
      content:
        application/json:
          schema:
            type: object
            required: [kind, code, reason, message]
            properties:
              kind: {const: Status}
              code: {type: integer}
              reason: {type: string}
              message: {type: string}
              details: {type: object, description: '`causes` lists each fault, with its `field`, `file`, `line`
                  and `column` where known. `summary` is then the message without them.'}
    postLogin:
      description: The token, which is shown only this once.
      content:
        application/json:
          schema:
            type: object
            required: [name, token, id, expires]
            properties:
              name: {type: string}
              token: {type: string}
              id: {type: string}
              expires: {type: integer}
              warnings:
                type: array
                items: {type: string}
                description: Only for a new user.
    getSso:
      description: The flows. There are none if single sign-on is off.
      content:
        application/json:
          schema:
            type: object
            required: [enabled, flows]
            properties:
              enabled: {type: boolean}
              flows: {type: array, items: {enum: [browser, device]}}
    postSsoDevice:
      description: The fields of RFC 8628, section 3.2.
      content:
        application/json:
          schema:
            type: object
            required: [device_code, user_code, verification_uri, verification_uri_complete, interval, expires_in]
            properties:
              device_code: {type: string}
              user_code: {type: string}
              verification_uri: {type: string}
              verification_uri_complete: {type: string, description: Empty if the issuer has none.}
              interval: {type: integer}
              expires_in: {type: integer}
    postSsoAuthorize:
      description: The issuer's URL, for the person to open.
      content:
        application/json:
          schema:
            type: object
            required: [url]
            properties:
              url: {type: string}
    postSsoToken:
      description: The token, which is shown only this once.
      content:
        application/json:
          schema:
            type: object
            required: [token, expires, refresh_token, user, namespace, notice]
            properties:
              token: {type: string}
              expires: {type: integer}
              refresh_token: {type: string, description: It replaces the last one. Empty if the issuer gives none.}
              user: {type: string}
              namespace: {type: string, description: Empty unless the person has a default namespace.}
              notice: {type: string, description: 'Whom to ask, for a person who has no namespace.'}
    postSsoRevoke:
      description: The outcome.
      content:
        application/json:
          schema:
            type: object
            required: [revoked]
            properties:
              revoked: {type: boolean, description: False if the issuer offers no revocation.}
    postLogout:
      description: The revoked token's id.
      content:
        application/json:
          schema:
            type: object
            required: [id]
            properties:
              id: {type: string}
    putPolicy:
      description: The files before and after.
      content:
        application/json:
          schema:
            type: object
            required: [revision, before, files, digests, warnings]
            properties:
              revision: {type: integer}
              before:
                type: object
                additionalProperties: false
                properties:
                  policy.csv: {type: string}
                  limits.yaml: {type: string}
                  tests.yaml: {type: string}
              files:
                type: object
                additionalProperties: false
                properties:
                  policy.csv: {type: string}
                  limits.yaml: {type: string}
                  tests.yaml: {type: string}
              digests:
                type: object
                additionalProperties: false
                properties:
                  policy.csv: {type: string}
                  limits.yaml: {type: string}
                  tests.yaml: {type: string}
              warnings:
                type: array
                items:
                  type: object
                  required: [message]
                  properties:
                    message: {type: string}
                    file: {type: string}
                    line: {type: integer}
                    column: {type: integer}
    putRegistries:
      description: Stored. The code is 201 if the name is new.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [name, replaced]
            properties:
              name: {type: string}
              replaced: {type: boolean}
              dropped:
                type: array
                items: {type: string}
                description: The keys that a job secret lost.
    deleteRegistries:
      description: Deleted.
      content:
        application/json:
          schema:
            type: object
            required: [name]
            properties:
              name: {type: string}
    getFiles:
      description: JSON lines of path, kind, size, modified, executable and version, which differs after any
        change. A symbolic link has its text in `link`. The first line is the path itself. A line with `error`
        ends a listing that failed.
      content:
        application/octet-stream: {}
    deleteFiles:
      description: It is gone.
      content:
        application/json:
          schema: {type: object}
    getFilesUsage:
      description: '`allowed` is null where there is no quota.'
      content:
        application/json:
          schema:
            type: object
            required: [used, allowed]
            properties:
              used: {type: integer, minimum: 0}
              allowed:
                type: [integer, 'null']
    getFilesContent:
      description: The file, as an attachment.
      content:
        application/octet-stream: {}
    getFilesContent206:
      description: The range that was asked for.
      content:
        application/octet-stream: {}
    postFilesRead:
      description: For each file a JSON line with `error`; or a line with its `size`, its bytes from `offset` up
        to the `size` asked for, and a line with their `sha256`. There, `changed` says that the file was written to
        meanwhile, and `appended` that the bytes sent are still the same.
      content:
        application/octet-stream: {}
    postFilesChecksums:
      description: For each file a JSON line with `sha256`, or `{}` if it is missing or has another `size`. Blank
        lines mean nothing.
      content:
        application/octet-stream: {}
    postFilesBatch:
      description: All are in place.
      content:
        application/json:
          schema: {type: object}
    postFilesUpload:
      description: Any blank lines, then a JSON line with the `offset`, `sha256` and `version` of what is already
        held.
      content:
        application/octet-stream: {}
    putFilesUpload:
      description: The version for the next piece; empty once the file is in place.
      content:
        application/json:
          schema:
            type: object
            required: [version]
            properties:
              version: {type: string}
    postFilesFolder:
      description: It exists. `made` is false if it did before.
      content:
        application/json:
          schema: {type: object, required: [made], properties: {made: {type: boolean}}}
    postFilesRemove:
      description: The paths that were kept, because they have changed or are not empty.
      content:
        application/json:
          schema: {type: object, required: [kept], properties: {kept: {type: array, items: {type: string}}}}
    postFilesMove:
      description: It is moved.
      content:
        application/json:
          schema: {type: object}
