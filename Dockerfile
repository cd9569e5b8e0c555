# An image for one machine, or for the nodes of deploy/rayjob.yaml. docs/guides/cluster.md has the
# steps. No Docker engine has built it yet.
FROM python:3.11-slim-bookworm

# `--build-arg TORCH=cuda` makes the image for GPU nodes, which is several GB larger.
ARG TORCH=cpu
WORKDIR /opt/turnnat
COPY pyproject.toml constraints.txt ./
COPY tools/install_cpu_torch.sh tools/
COPY deploy/install_dependencies.sh deploy/
RUN sh deploy/install_dependencies.sh /opt/venv

COPY README.md ./
COPY turnnat_ray turnnat_ray
RUN /opt/venv/bin/python -m pip install --no-cache-dir --no-deps .
COPY jobs jobs
COPY configs configs

# A Ray head that finds this file in its HOME asks no cloud metadata address where it runs.
RUN useradd --create-home --uid 1000 turnnat \
    && chmod 755 /home/turnnat \
    && echo '{}' > /home/turnnat/ray_bootstrap_config.yaml \
    && install --directory --owner turnnat /data
ENV HOME=/home/turnnat \
    PATH=/opt/venv/bin:$PATH \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=""
USER 1000
WORKDIR /data
CMD ["turnnat", "--help"]
