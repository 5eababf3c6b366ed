# From the root of the checkout: docker build -f deploy/Dockerfile -t runvitals .

# The full image has a compiler, for platforms on which a dependency has no wheel.
FROM python:3.11-bookworm AS build
WORKDIR /source
COPY . .
# The versions that the tests ran with.
RUN python -m venv /opt/runvitals \
    && /opt/runvitals/bin/pip install --no-cache-dir -c .ci/constraints.txt '.[all]'

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home runvitals \
    && install -d -o runvitals -g runvitals /data
COPY --from=build /opt/runvitals /opt/runvitals
ENV PATH=/opt/runvitals/bin:$PATH PYTHONUNBUFFERED=1 RUNVITALS_DATA=/data
# By number, or Kubernetes cannot tell that it is not root.
USER 10001:10001
WORKDIR /data
EXPOSE 8787 8788 8789
ENTRYPOINT ["runvitals"]
CMD ["serve", "--host", "0.0.0.0"]
