paths:
  /paddle/v1/namespaces/{namespace}/files:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
    get:
      summary: List a path
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      - name: depth
        in: query
        required: false
        schema:
          enum: ['0', '1', all]
          default: '1'
      responses:
        '200':
          description: JSON lines of path, kind, size, modified and executable. The first is the path itself.
            A line with `error` ends a listing that failed.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Remove a path
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      - name: recursive
        in: query
        required: false
        schema: {type: boolean}
      responses:
        '200':
          description: It is gone.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/usage:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
    get:
      summary: Count the bytes in use
      responses:
        '200':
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
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/content:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
    get:
      summary: Download one file as it is
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      responses:
        '200':
          description: The file, as an attachment.
          content:
            application/octet-stream: {}
        '206':
          description: The range that was asked for.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/read:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
    post:
      summary: Download files with their checksums
      requestBody:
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
      responses:
        '200':
          description: For each file a JSON line with `error`; or a line with its `size`, its bytes from `offset`
            up to the `size` asked for, and a line with their `sha256`.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/checksums:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
    post:
      summary: Get checksums
      requestBody:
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
      responses:
        '200':
          description: For each file a JSON line with `sha256`, or `{}` if it is missing or has another `size`.
            Blank lines mean nothing.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/batch:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
    post:
      summary: Upload small files and folders
      description: The body is a line with a JSON list of path, size, sha256 and executable, and then the files'
        bytes in that order. An item with no size is a folder.
      requestBody:
        required: true
        content:
          application/octet-stream: {}
      responses:
        '200':
          description: All are in place.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/upload:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
    post:
      summary: Start or resume a large upload
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      - name: size
        in: query
        required: true
        schema: {type: integer, minimum: 0}
        description: The whole file's length.
      responses:
        '200':
          description: Any blank lines, then a JSON line with the `offset`, `sha256` and `version` of what is
            already held.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
    put:
      summary: Send a piece of a large upload
      description: The body is the piece, then the 32 bytes of its SHA-256.
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      - name: size
        in: query
        required: true
        schema: {type: integer, minimum: 0}
        description: The whole file's length.
      - name: offset
        in: query
        required: true
        schema: {type: integer, minimum: 0}
        description: 0, or the length already held.
      - name: version
        in: query
        required: true
        schema: {type: string}
      - name: executable
        in: query
        required: false
        schema: {type: boolean}
      requestBody:
        required: true
        content:
          application/octet-stream: {}
      responses:
        '200':
          description: The version for the next piece; empty once the file is in place.
          content:
            application/json:
              schema:
                type: object
                required: [version]
                properties:
                  version: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/folder:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
    post:
      summary: Make a folder and those above it
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      responses:
        '200':
          description: It exists.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/files/move:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
    post:
      summary: Rename a path
      requestBody:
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
        '200':
          description: It is moved.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files:
    get:
      summary: List a path
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      - name: depth
        in: query
        required: false
        schema:
          enum: ['0', '1', all]
          default: '1'
      responses:
        '200':
          description: JSON lines of path, kind, size, modified and executable. The first is the path itself.
            A line with `error` ends a listing that failed.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Remove a path
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      - name: recursive
        in: query
        required: false
        schema: {type: boolean}
      responses:
        '200':
          description: It is gone.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/usage:
    get:
      summary: Count the bytes in use
      responses:
        '200':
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
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/content:
    get:
      summary: Download one file as it is
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      responses:
        '200':
          description: The file, as an attachment.
          content:
            application/octet-stream: {}
        '206':
          description: The range that was asked for.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/read:
    post:
      summary: Download files with their checksums
      requestBody:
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
      responses:
        '200':
          description: For each file a JSON line with `error`; or a line with its `size`, its bytes from `offset`
            up to the `size` asked for, and a line with their `sha256`.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/checksums:
    post:
      summary: Get checksums
      requestBody:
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
      responses:
        '200':
          description: For each file a JSON line with `sha256`, or `{}` if it is missing or has another `size`.
            Blank lines mean nothing.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/batch:
    post:
      summary: Upload small files and folders
      description: The body is a line with a JSON list of path, size, sha256 and executable, and then the files'
        bytes in that order. An item with no size is a folder.
      requestBody:
        required: true
        content:
          application/octet-stream: {}
      responses:
        '200':
          description: All are in place.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/upload:
    post:
      summary: Start or resume a large upload
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      - name: size
        in: query
        required: true
        schema: {type: integer, minimum: 0}
        description: The whole file's length.
      responses:
        '200':
          description: Any blank lines, then a JSON line with the `offset`, `sha256` and `version` of what is
            already held.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
    put:
      summary: Send a piece of a large upload
      description: The body is the piece, then the 32 bytes of its SHA-256.
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      - name: size
        in: query
        required: true
        schema: {type: integer, minimum: 0}
        description: The whole file's length.
      - name: offset
        in: query
        required: true
        schema: {type: integer, minimum: 0}
        description: 0, or the length already held.
      - name: version
        in: query
        required: true
        schema: {type: string}
      - name: executable
        in: query
        required: false
        schema: {type: boolean}
      requestBody:
        required: true
        content:
          application/octet-stream: {}
      responses:
        '200':
          description: The version for the next piece; empty once the file is in place.
          content:
            application/json:
              schema:
                type: object
                required: [version]
                properties:
                  version: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/folder:
    post:
      summary: Make a folder and those above it
      parameters:
      - name: path
        in: query
        required: false
        schema: {type: string}
        description: Relative to the top folder, which is the default.
      responses:
        '200':
          description: It exists.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/public/files/move:
    post:
      summary: Rename a path
      requestBody:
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
        '200':
          description: It is moved.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/links:
    parameters:
    - name: namespace
      in: path
      required: true
      schema: {type: string}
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
    - name: namespace
      in: path
      required: true
      schema: {type: string}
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
        '200':
          description: The file, as an attachment.
          content:
            application/octet-stream: {}
        '206':
          description: The range that was asked for.
          content:
            application/octet-stream: {}
        default: {$ref: '#/components/responses/Status'}
      security: []
