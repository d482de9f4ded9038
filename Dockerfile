# One image for both servers. tests/kubelet/image_builder.py follows this file, and fails on what it cannot follow.
FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
# Only the sandbox needs py-rattler and pyroute2.
RUN python -m venv --without-pip /opt/paddle \
 && pip --python /opt/paddle/bin/python install --no-cache-dir . \
 && pip --python /opt/paddle/bin/python uninstall --yes py-rattler pyroute2 \
 && rm /opt/paddle/bin/paddle-sandbox

FROM python:3.11-slim
COPY --from=build /opt/paddle /opt/paddle
RUN echo 'paddle:x:10000:10000::/tmp:/usr/sbin/nologin' >>/etc/passwd && echo 'paddle:x:10000:' >>/etc/group
ENV PATH=/opt/paddle/bin:$PATH PYTHONUNBUFFERED=1
# The user that jobs run as. By number, or the kubelet could not tell that it is not root.
USER 10000:10000
CMD ["paddle-proxy", "--help"]
