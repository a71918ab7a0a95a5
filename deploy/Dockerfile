# Untested: it has never been built. From the checkout's root:
#   docker build -f deploy/Dockerfile -t tokentell .
FROM python:3.13-slim

COPY setup.cfg pyproject.toml MANIFEST.in README.md LICENSE constraints.txt /src/
COPY app /src/app
COPY plugins /src/plugins
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && rm -r /src \
    && useradd --system --uid 10001 --create-home --home-dir /var/lib/tokentell tokentell
COPY deploy/gunicorn.conf.py /etc/tokentell/

USER tokentell
ENV TOKENTELL_DATA_DIR=/var/lib/tokentell HF_HOME=/var/lib/tokentell/hub
VOLUME /var/lib/tokentell
EXPOSE 8000
HEALTHCHECK --start-period=120s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["gunicorn", "--config", "/etc/tokentell/gunicorn.conf.py", "--bind", "0.0.0.0:8000"]
