// Runs oidc-provider on loopback for tests/support/oidc_provider.py, and prints its URL.
// The pages are our own, because the package's pages load a font from the internet.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';

import Provider, { interactionPolicy } from 'oidc-provider';

const read = (name) => readFileSync(join(process.argv[2], name), 'utf8');
// Tests change this file while the provider runs.
const settings = () => JSON.parse(read('provider.json'));
const page = (body) => `<!DOCTYPE html><html lang="en"><title>Example Org</title>${body}</html>`;

const server = createServer({ key: read('provider.pem'), cert: read('provider.pem') });
await once(server.listen(0, '127.0.0.1'), 'listening');
const issuer = `https://127.0.0.1:${server.address().port}`;

const policy = interactionPolicy.base();
policy.get('login').checks.add(new interactionPolicy.Check(
  'account_removed', 'the account was removed', ({ oidc }) => Boolean(oidc.session.accountId && !oidc.account),
));

const provider = new Provider(issuer, {
  clients: settings().clients,
  jwks: { keys: [generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' })] },
  cookies: { keys: [randomUUID()] },
  claims: { email: ['email', 'email_verified'], profile: ['name', 'preferred_username', 'groups'] },
  interactions: { policy },
  findAccount(ctx, sub) {
    const claims = settings().people[sub];
    return claims && { accountId: sub, claims: () => ({ ...claims, sub }) };
  },
  renderError(ctx, { error }) {
    ctx.body = page(`<h1>${error}</h1>`);
  },
  features: {
    devInteractions: { enabled: false },
    revocation: { enabled: true },
    deviceFlow: {
      enabled: true,
      userCodeInputSource(ctx, form, out, error) {
        ctx.body = page(error ? `<h1>${error.name}</h1>` : `${form}<button form="op.deviceInputForm">Continue</button>`);
      },
      userCodeConfirmSource(ctx, form) {
        ctx.body = page(`${form}<button form="op.deviceConfirmForm">Continue</button>`);
      },
      successSource(ctx) {
        ctx.body = page('<h1>Signed in</h1>');
      },
    },
  },
});

// A proxy's port is known only after the provider has started.
const { redirectUriAllowed } = provider.Client.prototype;
provider.Client.prototype.redirectUriAllowed = function isAllowed(uri) {
  return this.applicationType === 'web' ? settings().callbacks.includes(uri) : redirectUriAllowed.call(this, uri);
};

async function interact(request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  if (prompt.name === 'consent') {
    const grant = new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    return provider.interactionFinished(request, response, { consent: { grantId: await grant.save() } });
  }
  if (request.method === 'GET') {
    response.setHeader('Content-Type', 'text/html');
    return response.end(page('<form method="post"><label>Login <input name="login"></label><button>Sign in</button></form>'));
  }
  const accountId = new URLSearchParams(await text(request)).get('login');
  const result = settings().people[accountId] ? { login: { accountId } } : { error: 'access_denied' };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
server.on('request', (request, response) => {
  if (!request.url.startsWith('/interaction/')) return serve(request, response);
  return interact(request, response).catch((error) => response.writeHead(400).end(String(error)));
});
console.log(`listening at ${issuer}`);
