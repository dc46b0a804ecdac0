//! Serves one model file over HTTP: `lambdafair-service MODEL.json [ADDRESS]`.

mod request;
mod routes;

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

use lambdafair_model::Model;
use tokio::net::TcpListener;
use tokio::runtime::Builder;

/// There is no authentication, so only this machine can connect unless another address is given.
const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.as_slice() {
        [path] => serve(path, DEFAULT_ADDRESS),
        [path, address] => serve(path, address),
        _ => Err("usage: lambdafair-service MODEL.json [ADDRESS]".into()),
    };
    result
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn serve(path: &str, address: &str) -> Result<(), Box<dyn Error>> {
    let model = Arc::new(Model::load(path)?);
    Builder::new_multi_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(|error| format!("cannot listen on {address}: {error}"))?;
        println!("listening on http://{}", listener.local_addr()?);
        Ok(axum::serve(listener, routes::router(model)).await?)
    })
}
